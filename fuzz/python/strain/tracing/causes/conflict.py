"""Reads from an error's message which rank or which sizes did not fit."""

import re
from typing import NamedTuple

from strain.tracing.failure import Failure
from strain.tracing.history import Value


class Side(NamedTuple):
    """A dim that did not fit."""

    value: Value
    dim: int
    wanted: int | None = None

    @property
    def size(self) -> int:
        return self.value.shape[self.dim]


class Conflict(NamedTuple):
    ranks: list[Value]
    """The operands whose rank may be wrong."""
    sides: list[Side]
    peers: tuple[Value, Value] | None = None
    """Of a batch's samples, the odd one and a usual one."""


_RANK = re.compile(
    r"Dimension out of range|too many indices|values to unpack|\b\d-?[Dd]\b|\d+-dimensional"
    r"|[Nn]umber of dim|must be a matrix|must be a vector|tensor has no dimensions|0-dim tensor"
    r"|must have \d+ dimensions|number of sizes provided|tuple index out of range|\.n?dim\b"
    r"|only batches of spatial targets|expects a tensor with <= 2 dim"
)
_SIZE = re.compile(r"[Ss]ize|[Ss]hape|channels|elements|dimension|length|values to unpack")
_SHAPE = re.compile(r"(?:\[|\((?=\d+,))((?:\*|-?\d+)?(?:, ?-?\d+)*),?[\])]")
_NOT_A_SIZE = re.compile(
    r"(?:dim|dimension|entry|number|index|batch|mat|hidden|size\(|groups=)[ \[]?-?\d+\)?"
)


def _rank_in(message: str) -> int | None:
    """The rank of the tensor that was refused, where the message tells it."""
    if found := re.search(r"in range of \[-\d+, (\d+)\]", message):
        return int(found[1]) + 1
    if found := re.search(r"got input of size:? \[([\d, ]*)\]", message):
        return len(re.findall(r"\d+", found[1]))
    patterns = (r"tensor of dimension (\d+)", r"got (\d+)[- ]?[Dd]", r"unpack \(.*got (\d+)\)")
    found = next(filter(None, (re.search(each, message) for each in patterns)), None)
    return int(found[1]) if found else None


def _find(operands: list[Value], size: int, wanted: int, dim: int | None = None) -> list[Side]:
    for value in operands:
        dims = [at for at in range(value.rank) if value.shape[at] == size]
        if dim is not None:
            dims = [at for at in dims if dim in (at, at - value.rank)]
        if dims:
            return [Side(value, dims[-1], wanted)]
    return []


def _of_two_shapes(a: Value, b: Value, skip: int | None = None) -> list[Side]:
    """The last dim in which they differ, lined up from the end."""
    for dim in range(-1, -min(a.rank, b.rank) - 1, -1):
        sizes = a.shape[dim], b.shape[dim]
        if sizes[0] != sizes[1] and (skip is None or skip % a.rank != dim % a.rank):
            return [Side(a, dim % a.rank, sizes[1]), Side(b, dim % b.rank, sizes[0])]
    return []


def _of_parts(parts: list[Value], along: int | None) -> Conflict | None:
    shapes = [each.shape for each in parts]
    usual = max(parts, key=lambda each: shapes.count(each.shape))
    for each in parts:
        is_sample = along is None and each.as_made.step.site == usual.as_made.step.site
        peers = (each, usual) if is_sample else None
        if each.rank != usual.rank:
            return Conflict([each, usual], [], peers)
        if sides := _of_two_shapes(each, usual, along):
            return Conflict([], sides[:1] if is_sample else sides, peers)
    return None


def _of_the_op(failure: Failure) -> Conflict | None:
    """For the ops whose rule says more than their message."""
    if failure.step is None or not failure.step.inputs:
        return None
    name, given, inputs = failure.step.op.name, failure.step.given(), failure.step.inputs
    first = inputs[0]
    if name in ("cat", "stack") and given:
        return _of_parts(given["tensors"], given["dim"] if name == "cat" else None)
    if name in ("mm", "addmm", "bmm", "baddbmm") and min(e.rank for e in inputs[-2:]) > 1:
        a, b = inputs[-2:]
        if a.rank == b.rank and a.shape[-1] != b.shape[-2]:
            return Conflict(
                [], [Side(a, a.rank - 1, b.shape[-2]), Side(b, b.rank - 2, a.shape[-1])]
            )
    if "is invalid for input of size" in failure.message:
        target = given.get("size") or given.get("shape") or []
        unused = [dim for dim, size in enumerate(first.shape) if size not in target]
        return Conflict([], [Side(first, dim) for dim in unused or range(first.rank)])
    if (
        name == "select"
        and "out of" in failure.message
        and -first.rank <= given["dim"] < first.rank
    ):
        return Conflict([], [Side(first, given["dim"] % first.rank)])
    return None


def _of_listed_shapes(message: str, operands: list[Value]) -> Conflict | None:
    listed = [tuple(map(int, re.findall(r"-?\d+", each))) for each in _SHAPE.findall(message)]
    shapes = list(dict.fromkeys(listed))
    found = [next((each for each in operands if each.shape == shape), None) for shape in shapes]
    if len(shapes) != 2 or not any(found):
        return None
    if found[0] and found[1] and found[0].rank != found[1].rank and "normalized" not in message:
        return Conflict([found[0], found[1]], [])
    if found[0] and found[1]:
        return Conflict([], _of_two_shapes(found[0], found[1]))
    value, other = (found[0], shapes[1]) if found[0] else (found[1], shapes[0])
    assert value is not None
    dims = range(-1, -min(value.rank, len(other)) - 1, -1)
    dim = next((at for at in dims if other[at] not in (value.shape[at], -1)), None)
    if dim is None:
        return Conflict([value], [])
    return Conflict([], [Side(value, dim % value.rank, other[dim])])


def _of_two_sizes(message: str, operands: list[Value]) -> list[Side]:
    bare = _NOT_A_SIZE.sub("", re.sub(r"\[[\d, ]*\]", "", message))
    sizes = list(dict.fromkeys(map(int, re.findall(r"\b\d+\b", bare))))
    if len(sizes) != 2:
        return []
    dims: list[int | None] = [None, None]
    if found := re.search(r"at non-singleton dimension (\d+)", message):
        most = max(each.rank for each in operands)
        dims = [int(found[1]) - most] * 2
    elif "batch_size" in message:
        dims = [0, 0]
    elif "channels" in message or "running_mean" in message:
        dims = [1, 1]
    sides = []
    for size, wanted, dim in zip(sizes, sizes[::-1], dims, strict=True):
        sides += _find(operands, size, wanted, dim) or _find(operands, size, wanted)
    return sides


def conflict_in(failure: Failure) -> Conflict | None:
    message, operands = failure.message.partition(": ")[2], failure.operands
    if not operands:
        return None
    # A DataLoader's worker fails with this as it makes room for samples of unequal sizes.
    if "storage that is not resizable" in message:
        return _of_parts(operands, None)
    if conflict := _of_the_op(failure):
        return conflict
    if _RANK.search(message):
        rank = _rank_in(message)
        data = [each for each in operands if not each.is_parameter]
        if "target" in message:
            data = [each for each in data if not each.dtype.is_floating_point] or data
        fitting = [each for each in data if rank in (None, each.rank, max(each.rank, 1))]
        return Conflict(fitting, []) if fitting else None
    if not _SIZE.search(message):
        return None
    if "non-singleton" in message and len(operands) > 1:
        low, high = sorted(operands[:2], key=lambda each: each.rank)
        # It would fit if broadcasting lined the dims up from the left.
        if 0 < low.rank < high.rank and low.shape == high.shape[: low.rank]:
            return Conflict([low], [])
    if "channels" not in message and (conflict := _of_listed_shapes(message, operands)):
        return conflict
    return Conflict([], _of_two_sizes(message, operands))
