"""Makes PyTorch, 1.13 or later, print each of its common messages."""

import io
import os
import signal
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn, ones, tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader
from transcript import Failure, print_exceptions


def leaf(*shape: int) -> Tensor:
    return ones(*shape, requires_grad=True)


def backward_twice() -> None:
    loss = leaf(2).exp().sum()
    loss.backward()
    loss.backward()


def write_to_saved(op: Callable[[Tensor], Tensor]) -> None:
    op(leaf(2)).add_(1).sum().backward()


def step_before_backward() -> None:
    weight = leaf(2)
    loss = (weight * weight).sum()
    with torch.no_grad():
        weight -= 1
    loss.backward()


def detect_nan(op: Callable[[Tensor], Tensor]) -> None:
    with torch.autograd.detect_anomaly():
        (op(leaf(2) - 1) * 0).sum().backward()


def load(saved: nn.Module, model: nn.Module) -> None:
    model.load_state_dict(saved.state_dict())


def load_truncated() -> None:
    file = io.BytesIO()
    torch.save(ones(9), file)
    torch.load(io.BytesIO(file.getvalue()[:-40]))


def in_worker(collate: Callable[[list[int]], object]) -> None:
    list(DataLoader([0], num_workers=1, collate_fn=collate))


def kill_worker(number: int) -> None:
    in_worker(lambda _: os.kill(os.getpid(), number))


def scripted(body: str, *operands: Tensor) -> None:
    torch.jit.CompilationUnit(f"def f(a, b):\n  return {body}\n").f(*operands)


SHAPES: list[Failure] = [
    ("pytorch/matmul-shapes", lambda: ones(2, 3) @ ones(4, 5)),
    ("pytorch/matmul-shapes", lambda: scripted("a.mm(b)", ones(2, 3), ones(4, 5))),
    ("pytorch/matmul-shapes", lambda: ones(2, 2, 3).bmm(ones(2, 4, 5))),
    ("pytorch/matmul-shapes", lambda: ones(2, 3, device="meta") @ ones(4, 5, device="meta")),
    ("pytorch/matmul-shapes: in_features=400", lambda: nn.Linear(400, 10)(ones(32, 800))),
    ("pytorch/broadcast", lambda: ones(2, 3) + ones(2, 4)),
    ("pytorch/broadcast", lambda: in_worker(lambda _: ones(3) + ones(4))),
    ("pytorch/broadcast", lambda: ones(1, 3).add_(ones(2, 3))),
    ("pytorch/broadcast", lambda: ones(3).expand(4)),
    ("pytorch/broadcast", lambda: ones(3)[ones(4).bool()]),
    ("pytorch/broadcast", lambda: ones(3).index_put_((tensor([0, 1]),), ones(3))),
    ("pytorch/broadcast: prediction and the target", lambda: F.mse_loss(ones(3), ones(4))),
    ("pytorch/reshape-size", lambda: ones(16).view(5, 3)),
    ("pytorch/dim-out-of-range", lambda: ones(2, 2).sum(3)),
    ("pytorch/dim-out-of-range", lambda: ones(21).chunk(3, 1)),
    ("pytorch/dim-out-of-range", lambda: ones(3)[:, 0]),
    ("pytorch/dim-out-of-range: squeeze()", lambda: ones(1, 21).squeeze().chunk(3, 1)),
    ("pytorch/dim-out-of-range: one sample", lambda: F.softmax(ones(5), dim=1)),
    ("pytorch/cat-sizes", lambda: torch.cat([ones(1, 2), ones(1, 3)])),
    ("pytorch/stack-sizes", lambda: torch.stack([ones(2), ones(3)])),
    ("pytorch/stack-sizes: samples", lambda: list(DataLoader([ones(2), ones(3)], batch_size=2))),
    ("pytorch/conv-channels", lambda: nn.Conv2d(8, 4, 1)(ones(1, 16, 5, 5))),
    ("pytorch/conv-channels: channels last", lambda: nn.Conv2d(3, 4, 1)(ones(1, 32, 32, 3))),
    ("pytorch/conv-channels: has 1 channel", lambda: nn.Conv2d(3, 4, 1)(ones(2, 1, 8, 8))),
    ("pytorch/layer-width", lambda: nn.BatchNorm1d(3)(ones(2, 4))),
    ("pytorch/layer-width", lambda: nn.LayerNorm(3)(ones(2, 4))),
    ("pytorch/layer-width", lambda: nn.GRU(3, 2)(ones(1, 2, 4))),
    ("pytorch/input-rank", lambda: nn.Conv2d(3, 4, 1)(ones(3, 3))),
    ("pytorch/input-rank", lambda: nn.BatchNorm2d(3)(ones(3, 3))),
    ("pytorch/input-too-small", lambda: nn.Conv2d(1, 1, 5)(ones(1, 1, 3, 3))),
    ("pytorch/input-too-small", lambda: F.max_pool2d(ones(1, 1, 1, 1), 2)),
    ("pytorch/batch-norm-one-value: one sample", lambda: nn.BatchNorm1d(3)(ones(1, 3))),
    ("pytorch/loss-shapes", lambda: F.cross_entropy(ones(4, 3), tensor([0, 1]))),
    ("pytorch/loss-shapes", lambda: F.binary_cross_entropy(ones(4, 1), ones(3))),
    ("pytorch/loss-shapes: dim of size 1", lambda: F.binary_cross_entropy(ones(4, 1), ones(4))),
    ("pytorch/loss-shapes: too many dims", lambda: F.nll_loss(ones(2, 3), ones(2, 3).long())),
    ("pytorch/not-one-element", lambda: bool(ones(2))),
    ("pytorch/not-one-element", lambda: ones(2).item()),
    ("pytorch/not-one-element: constructor", lambda: nn.MSELoss(ones(2), ones(2))),
    ("view-strides: view never copies", lambda: ones(3, 2).t().view(-1)),
]

VALUES: list[Failure] = [
    ("pytorch/index-out-of-range", lambda: ones(3)[7]),
    ("pytorch/index-out-of-range", lambda: ones(3).gather(0, tensor([7]))),
    ("pytorch/index-out-of-range: one past", lambda: ones(12)[12]),
    ("pytorch/index-out-of-range: is empty", lambda: ones(0)[0]),
    ("pytorch/index-out-of-range: num_embeddings", lambda: nn.Embedding(3, 2)(tensor([3]))),
    ("pytorch/target-out-of-range: label 3", lambda: F.cross_entropy(ones(1, 3), tensor([3]))),
    ("pytorch/not-probabilities", lambda: F.binary_cross_entropy(ones(1) * 2, ones(1))),
    ("pytorch/invalid-distribution", lambda: torch.multinomial(ones(2) * torch.nan, 1)),
    ("pytorch/invalid-distribution", lambda: torch.distributions.Normal(ones(1) * torch.nan, 1)),
    ("pytorch/dtype-mismatch: float64", lambda: ones(2, 2) @ ones(2, 2).double()),
    ("pytorch/dtype-mismatch: float64", lambda: nn.Conv2d(1, 1, 1)(ones(1, 1, 2, 2).double())),
    ("pytorch/dtype-mismatch: 16-bit", lambda: ones(2, 2) @ ones(2, 2).bfloat16()),
    ("pytorch/dtype-mismatch", lambda: nn.Linear(2, 2)(ones(1, 2).long())),
    ("pytorch/dtype-mismatch", lambda: F.nll_loss(ones(1, 3), ones(1))),
    ("pytorch/dtype-mismatch", lambda: ones(1).long().add_(0.5)),
    ("pytorch/index-dtype: integer", lambda: nn.Embedding(3, 2)(ones(1))),
    ("pytorch/index-dtype: integer", lambda: ones(3)[ones(1)]),
    ("pytorch/no-kernel-for-dtype", lambda: ones(2).long().softmax(0)),
    ("pytorch/meta-tensor", lambda: ones(2, device="meta").to("cpu")),
    ("pytorch/host-memory: terabyte", lambda: torch.empty(2**50)),
]

AUTOGRAD: list[Failure] = [
    ("pytorch/backward-twice", backward_twice),
    ("pytorch/modified-in-place: result of Relu", lambda: write_to_saved(torch.relu)),
    ("pytorch/modified-in-place: result of Sigmoid", lambda: write_to_saved(torch.sigmoid)),
    ("pytorch/modified-in-place", step_before_backward),
    ("pytorch/leaf-in-place: in place", lambda: leaf(2).add_(1)),
    ("pytorch/leaf-in-place: in place", lambda: leaf(2)[0].add_(1)),
    ("pytorch/no-grad-fn", lambda: leaf(2).detach().sum().backward()),
    ("pytorch/no-grad-fn", lambda: torch.autograd.grad(leaf(1) * 2, ones(1))),
    ("pytorch/unused-in-graph", lambda: torch.autograd.grad(leaf(1) * 2, leaf(1))),
    ("pytorch/loss-not-scalar: more than one", lambda: (leaf(2) * 2).backward()),
    ("pytorch/numpy-needs-detach: graph", lambda: leaf(2).numpy()),
    ("pytorch/nan-in-backward", lambda: detect_nan(lambda x: x * torch.inf)),
    ("pytorch/nan-in-backward: sqrt", lambda: detect_nan(torch.sqrt)),
    ("pytorch/nan-in-backward: log", lambda: detect_nan(torch.log)),
]

LOADING: list[Failure] = [
    ("pytorch/state-dict-sizes", lambda: load(nn.Linear(2, 3), nn.Linear(2, 4))),
    ("pytorch/state-dict-keys", lambda: load(nn.Linear(2, 2, bias=False), nn.Linear(2, 2))),
    (
        "pytorch/state-dict-keys: DataParallel",
        lambda: load(nn.DataParallel(nn.Linear(2, 2)), nn.Linear(2, 2)),
    ),
    ("pytorch/damaged-checkpoint", load_truncated),
    ("pytorch/worker-died", lambda: in_worker(lambda _: os._exit(3))),
    ("pytorch/worker-died: shared memory", lambda: kill_worker(signal.SIGBUS)),
    ("pytorch/worker-died: SIGKILL", lambda: kill_worker(signal.SIGKILL)),
    ("pytorch/worker-died: native code", lambda: kill_worker(signal.SIGSEGV)),
]

WITHOUT_CUDA: list[Failure] = [("cuda/unavailable: no CUDA support", lambda: ones(1).cuda())]

warnings.simplefilter("ignore")
torch.set_num_threads(1)
print_exceptions(
    SHAPES + VALUES + AUTOGRAD + LOADING + ([] if torch.version.cuda else WITHOUT_CUDA)
)
