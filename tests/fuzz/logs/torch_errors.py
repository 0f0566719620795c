"""Makes PyTorch 1.13 fail, and writes each traceback to a file named for its case or finding."""

import sys
import traceback
import warnings

import torch
from torch import ones, tensor, zeros
from torch.nn import functional as F


def leaf(*shape, **options):
    return ones(*shape, requires_grad=True, **options)


def optimised(body, *operands):
    """Runs a scripted function of a, b and c until the optimiser has had its turn."""
    names = ", ".join("abc"[: len(operands)])
    lines = [f"def f({names}):", *body.split("; "), ""]
    function = torch.jit.CompilationUnit("\n  ".join(lines)).f
    for _ in range(5):
        result = function(*operands)
        result = result[-1] if isinstance(result, tuple) else result
        if result.requires_grad:
            result.sum().backward()


FAILURES = {
    "view-strides": lambda: ones(128, 5).t().eq(1).view(-1),
    "bmm-empty-mixed-dtypes": lambda: torch.bmm(leaf(2, 0, 1), ones(2, 1, 3).int()),
    "compare-in-place-int-grad": lambda: tensor([1, 2]).ne_(leaf(2)).neg(),
    "conv2d-empty-batch": lambda: torch.nn.Conv2d(2, 4, (1, 2)).to(
        memory_format=torch.channels_last
    )(ones(0, 2, 2, 2)),
    "conv2d-grad-permuted-weight": lambda: F.conv2d(
        ones(1, 1, 2, 2).permute(0, 3, 1, 2), leaf(1, 2, 1, 2).permute(0, 3, 2, 1)
    ).backward(),
    "gelu-grad-overlapping-cotangent": lambda: F.gelu(leaf(2, 2)).backward(ones(3).unfold(0, 2, 1)),
    "pow-grad-bool-exponent": lambda: (leaf(1) ** tensor([True])).backward(),
    "scatter-grad-empty-index": lambda: (
        zeros(2).scatter(0, zeros(0).long(), leaf(2)).sum().backward()
    ),
    "slice-least-bound": lambda: ones(4)[: -sys.maxsize],
    "sum-expanded-out": lambda: torch.sum(
        ones(39023, 1), -1, True, out=zeros(1, 1).expand(39023, 1)
    ),
    "var-grad-one-element": lambda: leaf(1).var().backward(),
    "where-out-dtype": lambda: torch.where(tensor([True]), ones(1), ones(1), out=zeros(1).long()),
    "chunk-grad-unused-piece": lambda: optimised(
        "x, y = torch.chunk(a * a, 2); return y * y", leaf(2)
    ),
    "chunk-unused-piece-with-write": lambda: optimised(
        "x, y, z = torch.chunk(a, 3); b.neg_(); return y, z", leaf(3), ones(1)
    ),
    "grad-condition-is-int": lambda: optimised(
        "x, y = torch.chunk(a * a, 2); return x * x", leaf(2)
    ),
    "grad-keeps-promoted-dtype": lambda: optimised(
        "return a.mm(a) * b", leaf(1, 1), ones(1, 1).double()
    ),
    "matmul-grad-empty": lambda: optimised(
        "y = a.matmul(b); return y * y", leaf(2, 2, 0), leaf(0, 2)
    ),
    "mm-sum-adds-in-place": lambda: optimised(
        "return a.mm(c) + (a + 1).mm(c) + (a + 2).mm(c) + b.mm(c)",
        ones(2, 1),
        ones(1, 1),
        ones(1, 1),
    ),
    "softmax-grad-half-to-float": lambda: optimised(
        "return torch.softmax(a, 0, dtype=torch.float32) * b", leaf(2, dtype=torch.half), ones(2)
    ),
    "twin-cats-returned": lambda: optimised(
        "x = torch.cat([a, b]); y = torch.cat([a, b]); return x, y, x * y", leaf(3), leaf(3)
    ),
}

warnings.simplefilter("ignore")
torch.set_num_threads(4)
for name, failure in FAILURES.items():
    with open(f"{name}.log", "w", encoding="utf-8") as log:
        try:
            failure()
        except (IndexError, RuntimeError):
            traceback.print_exc(file=log)
