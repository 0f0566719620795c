"""A rank or a size that does not fit: the line where it went astray."""

import math
from typing import NamedTuple

from strain.tracing.causes.conflict import Side, conflict_in
from strain.tracing.causes.dims import (
    RESHAPES,
    call_operands,
    data_operands,
    lineage,
    source_outside,
)
from strain.tracing.causes.earlier import Twins, at_the_failing_line
from strain.tracing.diagnosis import Diagnosis, shape_text
from strain.tracing.failure import Failure
from strain.tracing.history import Value, ancestry, way_between

_TURNS = frozenset({"t", "transpose", "permute"})
# With these, a batch of another size is no mistake.
_BATCHING = frozenset(
    "stack slice split index index_select lift_fresh rand randn randint normal unseen".split()
)
# The strength of a call that had the wanted size in hand, and put it elsewhere.
_PLAIN = 4
_FIXED = "take the size from the tensor, as in x.size(0), and not from a constant"


class _Blame(NamedTuple):
    value: Value
    why: str
    fix: str
    strength: int = 0
    """With no earlier step, the strongest is blamed: 0 a weight, 1 an input, 2 a result."""


def _made(value: Value) -> str:
    operands = data_operands(value)[:3]
    shapes = " and ".join(shape_text(each.shape) for each in operands)
    what = "the weight is" if value.is_parameter else "this made"
    return f"{what} {shape_text(value.shape)}" + (f" from {shapes}" if shapes else "")


def _unlike_before(value: Value, twin: Value) -> str:
    return f"{_made(value)}\nwhen it ran before, {_made(twin).replace('this', 'it')}"


def _fix_for(value: Value, otherwise: str) -> str:
    step = value.step
    if step.op.name == "squeeze" and "dim" not in step.given():
        return "give squeeze its dim; without one it also removes a batch of size 1"
    if "keepdim" in step.given() and step.inputs and step.inputs[0].rank > value.rank:
        return "check this reduction's dim, and give it keepdim=True if the dim must stay"
    return otherwise


def _rank_changed(value: Value, twins: Twins) -> _Blame | None:
    """The first call whose result has another rank than before, though its operands have not."""

    def differs(each: Value) -> bool:
        twin = twins.of(each)
        return twin is not None and twin.rank != each.rank

    if not differs(value):
        return None
    value = value.as_made
    while earlier := next(filter(differs, data_operands(value)), None):
        value = earlier.as_made
    twin = twins.of(value)
    assert twin is not None
    fix = _fix_for(value, "make this line give the same rank for every input")
    return _Blame(value, _unlike_before(value, twin), fix)


def _rank_made(value: Value) -> _Blame:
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
    fix = _fix_for(value, "add or remove the dim here, or use the dims that the tensor has")
    return _Blame(value, _made(value), fix, 2 * bool(data) + (value.step.op.name == "squeeze"))


def _is_outer(value: Value) -> bool:
    """Whether broadcasting has made it larger than each of its operands, as [B,1] with [B] does."""
    data = value.step.inputs
    is_wider = len(data) == 2 and all(each.shape != value.shape for each in data)
    return is_wider and "alpha" in value.step.op.names and data[0].rank != data[1].rank


def _size_made(side: Side) -> _Blame:
    """The call that made the size, or the one that moved or dropped the size that was wanted."""
    dims = lineage(side.value, side.dim)
    merged = data_operands(dims[-1][0])[:1] if dims[-1][0].step.op.name in RESHAPES else []
    parts = [each for whole in merged for dim in range(whole.rank) for each in lineage(whole, dim)]
    for value, _ in dims + parts:
        if _is_outer(value):
            fix = "give both operands the same shape; broadcasting has paired every row with each"
            return _Blame(value, _made(value), fix, _PLAIN + 1)
    for value, dim in dims:
        name, data = value.step.op.name, data_operands(value)
        if len(data) != len(call_operands([value], value.step.call)) or not data:
            continue
        if (
            name == "cat"
            and sum(each.shape[dim] for each in value.step.inputs if each.rank > dim) == side.wanted
        ):
            return _Blame(value, _made(value), f"join them along dim {dim}", _PLAIN)
        before = data[0].shape
        places = [at for at in (dim - value.rank, dim) if -len(before) <= at < len(before)]
        is_moved = name in _TURNS | RESHAPES or value.rank != len(before)
        if is_moved and any(before[at] == side.wanted for at in places):
            return _Blame(value, _made(value), _fix_for(value, "check this line's dims"), _PLAIN)
        is_dropped = side.wanted in before and side.wanted not in value.shape
        is_unmerged = value.rank < len(before) and math.prod(before) * side.size == math.prod(
            value.shape
        ) * (side.wanted or 0)
        if is_dropped or is_unmerged or (name in _TURNS and side.wanted in side.value.shape):
            return _Blame(
                value, _made(value), _fix_for(value, "check this line's dims"), _PLAIN - 1
            )
    value = dims[-1][0]
    strength = 2 if data_operands(value) else 0 if value.is_parameter else 1
    fix = "make this size the one that the failing line needs"
    return _Blame(value, _made(value), _fix_for(value, fix), strength)


def _changes(value: Value, twins: Twins) -> list[int]:
    twin = twins.of(value)
    if twin is None or twin.rank != value.rank:
        return []
    return [dim for dim in range(value.rank) if value.shape[dim] != twin.shape[dim]]


def _size_changed(value: Value, twins: Twins) -> tuple[_Blame, bool] | None:
    """The first call whose sizes differ from before, and whether that is just another batch."""
    if not _changes(value, twins):
        return None
    value = value.as_made
    while True:
        twin = twins.of(value)
        assert twin is not None
        earlier = next((each for each in data_operands(value) if _changes(each, twins)), None)
        is_cropped = value.step.op.name == "slice" and value.step.given().get("dim") in _changes(
            value, twins
        )
        if earlier is None or is_cropped:
            is_batch = value.step.op.name in _BATCHING and _changes(value, twins) == [0]
            is_filter = any(str(each.dtype) == "torch.bool" for each in value.step.inputs)
            fix = "give every input the same size here, or let the failing line take any"
            return _Blame(
                value, _unlike_before(value, twin), fix
            ), is_batch and not is_filter and not earlier
        sizes = value.step.given().get("size") or value.step.given().get("shape") or []
        was = twins.of(earlier)
        assert was is not None
        kept = [was.shape[dim] for dim in _changes(earlier, twins) if was.shape[dim] in sizes]
        is_lost = any(earlier.shape[dim] not in value.shape for dim in _changes(earlier, twins))
        if (
            value.step.op.name in RESHAPES
            and is_lost
            and (kept or 0 not in _changes(earlier, twins))
        ):
            if kept or _changes(value, twins) == [0]:
                return _Blame(value, _unlike_before(value, twin), _FIXED), False
        value = earlier.as_made


def _outside(side: Side, call: int) -> Side:
    """The dim as the failing call was given it."""
    if side.value.step.call == call and (found := source_outside(side.value, side.dim, call)):
        return Side(*found, side.wanted)
    return side


def _by_comparison(sides: list[Side], operands: list[Value], twins: Twins) -> list[_Blame]:
    """With an earlier step. The first is to blame."""
    changed = [each for each in sides if each.dim in _changes(each.value, twins)]
    stale = [each for each in sides if each not in changed and twins.of(each.value)]
    for side in sides:
        twin = twins.of(side.value)
        if twin is not None and twin.rank == side.value.rank:
            now, then = lineage(side.value, side.dim)[-1][0], lineage(twin, side.dim)[-1][0]
            places = {each.step.site.place for each in ancestry([twin])}
            if (
                data_operands(now)
                and now.step.op.name not in _BATCHING - {"slice"}
                and now.step.site.place not in places
                and data_operands(then)
            ):
                why = f"{_made(now)}\nthe earlier step that passed did not run this line"
                return [_Blame(now, why, "change the other operand in the same way")]
    values = [each.value for each in changed] or operands
    found = list(filter(None, (_size_changed(each, twins) for each in values)))
    found.sort(key=lambda each: each[1])
    if not found:
        return []
    blame, is_batch = found[0]
    # Both sizes have followed one change, and have parted somewhere after it.
    if len(changed) == len(found) == 2 and found[1][0].value is blame.value:
        parted = max(map(_size_made, changed), key=lambda each: each.strength)
        if twin := twins.of(parted.value):
            return [parted._replace(why=_unlike_before(parted.value, twin)), blame]
    for side in stale:
        fixed = lineage(side.value, side.dim)[-1][0]
        if is_batch and not fixed.is_parameter and fixed.step.site != blame.value.step.site:
            why = f"{_made(fixed)}, which fitted only while the batch had {side.size} rows"
            return [_Blame(fixed, why, _FIXED), blame]
    return [blame, *(_size_made(each) for each in stale)]


def diagnose(failure: Failure) -> Diagnosis | None:
    conflict = conflict_in(failure)
    if conflict is None:
        return None
    call = failure.step.call if failure.step else 0
    sides = [_outside(each, call) for each in conflict.sides]
    operands = call_operands(conflict.ranks or failure.operands, call)
    given = call_operands(failure.operands, call)
    twins = Twins([conflict.peers] if conflict.peers else at_the_failing_line(failure, given, call))
    blames = list(filter(None, (_rank_changed(each, twins) for each in operands)))[:1]
    if not blames and not conflict.ranks:
        blames = _by_comparison(sides, operands, twins)
    if blames and blames[0].fix != _FIXED and not data_operands(blames[0].value):
        # Another input may only have exposed a mistake.
        blames[:0] = [each for each in map(_size_made, sides) if each.strength >= _PLAIN][:1]
    is_compared = bool(blames)
    if not blames:
        blames = [_rank_made(each) for each in operands[:2] if conflict.ranks]
        blames += map(_size_made, sides)
        blames.sort(key=lambda each: (-each.strength, -each.value.step.serial))
    if not blames:
        return None
    blame, site = blames[0], blames[0].value.step.site
    rivals = (each for each in blames if each.value.step.site.place != site.place)
    others = {each.value.step.site: each.why.partition("\n")[0] for each in rivals}
    why = blame.why
    if not is_compared:
        lines = "the other line or the failing one" if others else "the failing line"
        why += f"\nno earlier step shows what is right, so {lines} may be wrong instead"
    title = "a tensor has the wrong number of dims" if conflict.ranks else "the sizes do not fit"
    way = way_between(blame.value, operands)
    return Diagnosis("shape", title, site, why, blame.fix, way, list(others.items())[:2])
