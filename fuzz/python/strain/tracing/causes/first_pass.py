"""Which call is likeliest to have made a wrong rank or size, when no earlier pass can tell."""

import math
from enum import IntEnum
from typing import NamedTuple

from strain.tracing.causes.conflict import Side
from strain.tracing.causes.dims import RESHAPES, call_operands, data_operands, lineage
from strain.tracing.diagnosis import shape_text
from strain.tracing.history import Value

_TURNS = frozenset({"t", "transpose", "permute"})


class Evidence(IntEnum):
    """Against a call. The highest is blamed."""

    WEIGHT = 0
    INPUT = 1
    COMPUTED = 2
    HAD_THE_SIZE = 3
    """Its operand had the wanted size in some dim."""
    MOVED_THE_SIZE = 4
    """Its operand had the wanted size in the very dim."""
    OUTER = 5


class Suspect(NamedTuple):
    value: Value
    why: str
    fix: str
    evidence: Evidence = Evidence.COMPUTED


def made(value: Value) -> str:
    shapes = " and ".join(shape_text(each.shape) for each in data_operands(value)[:3])
    what = "the weight is" if value.is_parameter else "this made"
    return f"{what} {shape_text(value.shape)}" + (f" from {shapes}" if shapes else "")


def fix_for(value: Value, otherwise: str) -> str:
    step = value.step
    if step.op.name == "squeeze" and "dim" not in step.given():
        return "give squeeze its dim; without one it also removes a batch of size 1"
    if "keepdim" in step.given() and step.inputs and step.inputs[0].rank > value.rank:
        return "check this reduction's dim, and give it keepdim=True if the dim must stay"
    return otherwise


def _suspect(value: Value, fix: str, evidence: Evidence) -> Suspect:
    return Suspect(value, made(value), fix_for(value, fix), evidence)


def _origin(value: Value) -> Evidence:
    if data_operands(value):
        return Evidence.COMPUTED
    return Evidence.WEIGHT if value.is_parameter else Evidence.INPUT


def rank_maker(value: Value) -> Suspect:
    """The latest call that changed the rank. A layer's own change of rank is always meant."""
    value = value.as_made
    while True:
        given = call_operands([value], value.step.call)
        data = [each for each in given if not each.is_parameter]
        same = [each for each in data if each.rank == value.rank]
        is_layer = len(data) < len(given) and len(data) == 1
        if not same and not is_layer:
            break
        value = (same or data)[0].as_made
    evidence = Evidence.HAD_THE_SIZE if value.step.op.name == "squeeze" else _origin(value)
    return _suspect(value, "add or remove the dim here, or use the dims that it has", evidence)


def _is_outer(value: Value) -> bool:
    """Whether a sum or a difference is larger than each operand, as that of [B,1] and [B] is."""
    data = value.step.inputs
    is_wider = len(data) == 2 and all(each.shape != value.shape for each in data)
    return is_wider and value.step.op.name in ("add", "sub") and data[0].rank != data[1].rank


def _misplaced(value: Value, dim: int, side: Side) -> Suspect | None:
    """If the call had the wanted size in hand. Its result has the wrong one at `dim`."""
    name, data, wanted = value.step.op.name, data_operands(value), side.wanted
    if wanted is None or not data or len(data) < len(call_operands([value], value.step.call)):
        return None
    if name == "cat" and sum(sum(each.shape[dim : dim + 1]) for each in data) == wanted:
        return _suspect(value, f"join them along dim {dim}", Evidence.MOVED_THE_SIZE)
    before, after = data[0].shape, value.shape
    places = [at for at in (dim - len(after), dim) if -len(before) <= at < len(before)]
    moves_dims = name in _TURNS | RESHAPES or len(after) != len(before)
    if moves_dims and any(before[at] == wanted for at in places):
        return _suspect(value, "check this line's dims", Evidence.MOVED_THE_SIZE)
    is_dropped = wanted in before and wanted not in after
    is_turned_away = name in _TURNS and wanted in side.value.shape
    # Such as one direction of two, where both were to be joined.
    is_a_part = math.prod(before) * side.size == math.prod(after) * wanted
    if is_dropped or is_turned_away or (is_a_part and len(after) < len(before)):
        return _suspect(value, "check this line's dims", Evidence.HAD_THE_SIZE)
    return None


def size_maker(side: Side) -> Suspect:
    """The call that made the size, or a later one that moved or dropped the size that is wanted."""
    dims = lineage(side.value, side.dim)
    maker = dims[-1][0]
    merged = data_operands(maker)[:1] if maker.step.op.name in RESHAPES else []
    parts = [each for whole in merged for dim in range(whole.rank) for each in lineage(whole, dim)]
    for value, _ in dims + parts:
        if _is_outer(value):
            fix = "give both operands the same shape; broadcasting has paired every row with each"
            return _suspect(value, fix, Evidence.OUTER)
    misplaced = next(filter(None, (_misplaced(value, dim, side) for value, dim in dims)), None)
    fix = "make this size the one that the failing line needs"
    return misplaced or _suspect(maker, fix, _origin(maker))
