"""A reference that is checked against itself passes, and against a spoilt copy fails."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import strain
from strain import Index, Mask, Size, Tensor

QUICK = {"time": 0.05, "seed": 1, "save": None}
SMALL = {name: Size(2, 12) for name in "bn"}
POSITIVE = Tensor("b n", low=0.25, high=9)
TABLE = torch.linspace(-1, 1, 12)


def written_through_views(x):
    y = torch.zeros(x.shape)
    y[:, 1:] = x[:, :-1]
    y.view(-1)[0] += 2
    y[y > 3] = 0
    return y.unsqueeze_(0).sigmoid_()


def recurrence(x, decay):
    state, states = torch.zeros(len(x)), []
    for step in range(x.shape[1]):
        state = state * decay[:, step].sigmoid() + x[:, step]
        states.append(state)
    return torch.stack(states, 1)


def added_at(x, index, terms):
    return x.clone().index_put_((torch.arange(len(x)), index), terms, accumulate=True)


def spread_of(x):
    with torch.no_grad():
        top = x.amax(-1, keepdim=True)
    return (x - top).exp().sum(-1)


def rotated_as_complex(x):
    angles = torch.outer(torch.arange(len(x)).float(), 0.5 ** torch.arange(x.shape[1] // 2))
    turns = torch.polar(torch.ones_like(angles), angles)[None]
    pairs = torch.view_as_complex(
        x.reshape(len(x), -1, 2).clone(memory_format=torch.contiguous_format)
    )
    return torch.view_as_real(pairs * turns).flatten(2) * 2


TORCH = {
    "complex": (rotated_as_complex, ["b 2*n"]),
    "divergence": (
        lambda p, q: F.kl_div(p.log_softmax(1), q.softmax(1), reduction="sum"),
        ["b n", "b n"],
    ),
    "one_hot": (lambda x, t: F.one_hot(t, x.shape[1]) * x, ["b n", Index("b", below="n")]),
    "nibbles": (lambda q, x: (((q >> 4) & 15) * x, q << 1), [Tensor("b n", "u8"), "n"]),
    "routing": (lambda x: x.softmax(1).topk(2).values, ["b n"]),
    "activations": (lambda x: F.softplus(x) + F.gelu(x) + F.leaky_relu(x) + F.elu(x), ["b n"]),
    "gates": (lambda x: (F.mish(x), F.hardtanh(x), F.hardswish(x), F.logsigmoid(x)), ["b n"]),
    "logarithms": (lambda x: x.log2() + x.log10() * x.exp2() - 2**x + x**1.5, [POSITIVE]),
    "norms": (lambda x: (F.normalize(x), x.std(0), x.norm(1), F.rms_norm(x, x.shape[1:])), ["b n"]),
    "written_out_norm": (
        lambda x: (x - x.mean()) / ((x - x.mean()) ** 2).mean().add(1e-5).sqrt(),
        ["b n"],
    ),
    "group_norm": (lambda x: F.group_norm(x, 2), ["b 4 n"]),
    "extremes": (lambda x: {"max": x.max(1), "min": x.min(), "top": x.topk(2).values}, ["b n"]),
    "masks": (lambda x, m: torch.where(m & (x > 0) | ~m.any(), x, 1 - x), ["b n", Mask("b n")]),
    "moves": (lambda x: F.pad(x.T, (1, 2)).flip(0).roll(1, 1).repeat(2, 1).tril(), ["b n"]),
    "pairs": (lambda x: torch.stack([-x[:, 1::2], x[:, ::2]], -1).flatten(1), ["b 2*n"]),
    "grouped": (lambda x: x.repeat_interleave(2, 0).split(3, 1)[0].unbind(0)[1], ["b n"]),
    "products": (
        lambda x, w: F.linear(x, w, w[0]) + torch.einsum("bn,nn->bn", x, w),
        ["b n", "n n"],
    ),
    "vectors": (
        lambda x, v: (x @ v, v @ v, torch.outer(v, v), torch.lerp(x, v, 0.25)),
        ["b n", "n"],
    ),
    "rows": (
        lambda table, index: F.embedding(index, table) + table[index],
        ["n 3", Index("b", below="n")],
    ),
    "elements": (
        lambda x, i: x[torch.arange(len(x)), i] + x[:, i].sum(1),
        ["b n", Index("b", "i32", below="n")],
    ),
    "added_at": (added_at, ["b n", Index("b", below="n"), "b"]),
    "losses": (
        lambda x, t: F.cross_entropy(x, t, label_smoothing=0.1) + F.mse_loss(x, x * 2),
        ["b n", Index("b", below="n")],
    ),
    "windows": (
        lambda x, w: F.max_pool1d(F.conv1d(x, w, padding=2, groups=2), 2),
        ["b 2 n", "2 1 3"],
    ),
    "closure": (lambda x: x * TABLE[: x.shape[1]].sin(), ["b n"]),
    "in_f64": (lambda x: x.double().softmax(-1).float(), ["b n"]),
    "written_through_views": (written_through_views, ["b n"]),
    "recurrence": (recurrence, ["b n", "b n"]),
    "no_grad": (spread_of, ["b n"]),
}


def filled_in_a_loop(x):
    y = np.empty(x.shape, x.dtype)
    for row in range(len(x)):
        y[row] = np.asarray(x[row]) / np.linalg.norm(x[row])
    y[:, 0] += 1
    y[y < 0] = 0
    y[[0, 1], [1, 0]] = x[0, :2]
    return y


def rotated(x):
    angles = np.arange(len(x))[:, None] * 0.5 ** np.arange(x.shape[1] // 2)
    first, second = np.split(x, 2, -1)
    return (x * np.tile(np.cos(angles), 2) + np.concatenate([-second, first], -1)).astype(x.dtype)


NUMPY = {
    "softmax": (lambda x: np.exp(x - x.max(1, keepdims=True)) / np.exp(x).sum(1)[:, None], ["b n"]),
    "norm": (
        lambda x: (x - x.mean(-1)[..., None]) / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
        ["b n"],
    ),
    "products": (lambda x, w: x @ w.T + np.einsum("...i,ji", x, w) + x.dot(w), ["b n", "n n"]),
    "moves": (lambda x: np.tril(np.pad(x[::-1].T, 1)).repeat(2, 0).reshape(-1), ["b n"]),
    "masks": (
        lambda x, m: np.where(m & (x > 0), np.clip(x, -1, 2), x.cumsum(1)),
        ["b n", Mask("b n")],
    ),
    "elements": (
        lambda x, i: x[np.arange(len(x)), i] + x[:, i].sum(1),
        ["b n", Index("b", below="n")],
    ),
    "along": (lambda x, i: np.take_along_axis(x, i, 1) ** 2, ["b n", Index("b 1", below="n")]),
    "filled_in_a_loop": (filled_in_a_loop, ["b n"]),
    "rotated": (rotated, ["b 2*n"]),
}


def spoilt(function):
    def kernel(*inputs):
        result = function(*inputs)
        if isinstance(result, dict):
            return result | {"min": result["min"] * 1.01}
        return (result[0] * 1.01, *result[1:]) if isinstance(result, tuple) else result * 1.01

    return kernel


@pytest.mark.parametrize(
    ("arrays", "name"), [*(("torch", name) for name in TORCH), *(("numpy", name) for name in NUMPY)]
)
def test_a_reference_is_traced(arrays, name):
    reference, arguments = {"torch": TORCH, "numpy": NUMPY}[arrays][name]
    options = {**QUICK, "sizes": SMALL, "arrays": arrays, "finite": True}
    report = strain.check(reference, reference, arguments, grad=arrays == "torch", **options)
    assert "itself wrong" not in report.text
    with pytest.raises(strain.Finding, match="wrong value"):
        strain.check(spoilt(reference), reference, arguments, **options)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


@pytest.mark.parametrize(
    ("reference", "cause", "options"),
    [
        (lambda x: torch.lgamma(x), "calls aten.lgamma", {}),
        (lambda x: torch.fft.fft(x).real, "aten._fft_r2c", {}),
        (lambda x: x / x.sum().item(), "takes a number out of a tensor", {}),
        (lambda x: x if x.sum() > 0 else -x, "takes a number out of a tensor", {}),
        (lambda x: torch.from_numpy(x.numpy() * 2), r"calls \.numpy\(\)", {}),
        (lambda x: x[x > 0], "indexes by a mask", {}),
        (lambda x: F.dropout(x), "draws random numbers", {}),
        (lambda x: x.to(torch.uint16), "a tensor of uint16", {}),
        (lambda x: np.arcsinh(x), "calls numpy.arcsinh", {"arrays": "numpy"}),
        (lambda x: x * math.exp(x[0]), "takes a number out of an array", {"arrays": "numpy"}),
        (lambda x: np.sum(x, where=x > 0), "with options such as", {"arrays": "numpy"}),
    ],
)
def test_what_cannot_be_traced_is_named_with_its_line(reference, cause, options):
    with pytest.raises(strain.SpecError, match=cause) as error:
        strain.check(reference, reference, ["n"], **QUICK, **options)
    assert f"test_tracing.py:{reference.__code__.co_firstlineno}: " in str(error.value)


def test_a_reference_with_a_backward_of_its_own_is_refused():
    strain.check(Doubled.apply, Doubled.apply, ["n"], **QUICK)
    with pytest.raises(strain.SpecError, match="autograd.Function"):
        strain.check(Doubled.apply, Doubled.apply, ["n"], grad=True, **QUICK)
