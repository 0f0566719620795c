"""Which index of a call is out of range."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from strain.tracing.history import INTEGERS, Step, Value

_ALONG_A_DIM = """index_select gather scatter scatter_add scatter_reduce index_add index_copy
    index_fill index_reduce""".split()
_TABLES = ("embedding", "embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
_LOSSES = ("nll_loss_forward", "nll_loss2d_forward", "nll_loss_nd", "cross_entropy_loss")
_SUBSCRIPTS = ("index", "index_put", "_index_put_impl")
INDEXING = frozenset({*_ALONG_A_DIM, *_TABLES, *_LOSSES, *_SUBSCRIPTS, "take"})


class Lookup(NamedTuple):
    """One operand of indices. Its fields are tensors or values, as the arguments are."""

    index: Any
    table: Any
    size: int
    wraps: bool = False
    ignored: int | None = None


class BadIndex(NamedTuple):
    step: Step
    lookup: Lookup
    number: int


def _size(tensor: Any, dim: int) -> int:
    rank = len(tensor.shape)
    return int(tensor.shape[dim]) if -rank <= dim < rank else 1


def lookups(name: str, given: Mapping[str, Any]) -> Iterator[Lookup]:
    if name in _TABLES:
        yield Lookup(given["indices"], given["weight"], _size(given["weight"], 0))
    elif name in _LOSSES:
        scores = given["self"]
        classes = _size(scores, min(1, len(scores.shape) - 1))
        yield Lookup(given["target"], scores, classes, ignored=given["ignore_index"])
    elif name in _ALONG_A_DIM:
        size = _size(given["self"], given["dim"])
        yield Lookup(given["index"], given["self"], size, wraps=name == "index_fill")
    elif name == "take":
        yield Lookup(given["index"], given["self"], torch.Size(given["self"].shape).numel(), True)
    elif name in _SUBSCRIPTS:
        dim = 0
        for index in given["indices"]:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask:
                yield Lookup(index, given["self"], _size(given["self"], dim), wraps=True)
            dim += len(index.shape) if is_mask else 1


def bad_index(step: Step, tensors: Mapping[str, Any]) -> BadIndex | None:
    """`tensors` are the step's real arguments."""
    described = lookups(step.op.name, step.given())
    for real, lookup in zip(lookups(step.op.name, tensors), described, strict=True):
        index = real.index
        if index.dtype not in INTEGERS or not isinstance(lookup.index, Value):
            continue
        wide = index.long()
        is_bad = (wide >= real.size) | (wide < (-real.size if real.wraps else 0))
        if real.ignored is not None:
            is_bad &= wide != real.ignored
        bad = wide[is_bad]
        if bad.numel() > 0:
            most = int(bad.max())
            return BadIndex(step, lookup, most if most >= real.size else int(bad.min()))
    return None
