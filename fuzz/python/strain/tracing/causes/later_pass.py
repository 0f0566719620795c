"""Which call went astray, by comparison with an earlier pass through the same lines."""

from typing import NamedTuple

from strain.tracing.causes.conflict import Side
from strain.tracing.causes.dims import RESHAPES, data_operands, lineage
from strain.tracing.causes.first_pass import Evidence, Suspect, fix_for, made, size_maker
from strain.tracing.causes.twins import Twins
from strain.tracing.history import Value, ancestry

# These make a batch, so another size along dim 0 is no mistake of theirs.
_BATCHING = frozenset(
    "stack slice split index index_select lift_fresh rand randn randint normal unseen".split()
)
_FIXED = "take the size from the tensor, as in x.size(0), and not from a constant"


class _Change(NamedTuple):
    is_another_batch: bool
    suspect: Suspect


def _unlike_before(value: Value, twins: Twins, fix: str) -> Suspect:
    twin = twins.of(value)
    before = f"\nwhen it ran before, {made(twin).replace('this', 'it')}" if twin else ""
    evidence = Evidence.COMPUTED if data_operands(value) else Evidence.INPUT
    return Suspect(value, made(value) + before, fix, evidence)


def rank_changer(value: Value, twins: Twins) -> Suspect | None:
    """The first call whose result has another rank than before, though its operands have not."""

    def differs(each: Value) -> bool:
        twin = twins.of(each)
        return twin is not None and twin.rank != each.rank

    if not differs(value):
        return None
    value = value.as_made
    while earlier := next(filter(differs, data_operands(value)), None):
        value = earlier.as_made
    fix = fix_for(value, "make this line give the same rank for every input")
    return _unlike_before(value, twins, fix)


def _old_sizes(value: Value, twins: Twins) -> dict[int, int]:
    """By dim, for those that have changed."""
    twin = twins.of(value)
    if twin is None or twin.rank != value.rank:
        return {}
    return {dim: old for dim, old in enumerate(twin.shape) if old != value.shape[dim]}


def _has_fixed_size(value: Value, operand: Value, twins: Twins) -> bool:
    """Whether a reshape to a constant size has pushed its operand's change into another dim."""
    given, old = value.step.given(), _old_sizes(operand, twins)
    is_lost = any(operand.shape[dim] not in value.shape for dim in old)
    keeps_old_size = any(
        size in (given.get("size") or given.get("shape") or []) for size in old.values()
    )
    is_batch_now = 0 not in old and list(_old_sizes(value, twins)) == [0]
    return value.step.op.name in RESHAPES and is_lost and (keeps_old_size or is_batch_now)


def _first_change(value: Value, twins: Twins) -> _Change:
    value = value.as_made
    while True:
        step, dims = value.step, list(_old_sizes(value, twins))
        earlier = next((each for each in data_operands(value) if _old_sizes(each, twins)), None)
        if earlier is None or (step.op.name == "slice" and step.given().get("dim") in dims):
            is_filter = any(str(each.dtype) == "torch.bool" for each in step.inputs)
            is_batch = step.op.name in _BATCHING and dims == [0] and not is_filter and not earlier
            fix = "give every input the same size here, or let the failing line take any"
            return _Change(is_batch, _unlike_before(value, twins, fix))
        if _has_fixed_size(value, earlier, twins):
            return _Change(False, _unlike_before(value, twins, _FIXED))
        value = earlier.as_made


def _newcomer(side: Side, twins: Twins) -> Suspect | None:
    """The call that made the size, if the earlier pass did not run its line."""
    twin = twins.of(side.value)
    if twin is None or twin.rank != side.value.rank:
        return None
    now, then = (lineage(each, side.dim)[-1][0] for each in (side.value, twin))
    is_batching = now.step.op.name in _BATCHING - {"slice"}
    if is_batching or not data_operands(now) or not data_operands(then):
        return None
    if any(each.step.site.place == now.step.site.place for each in ancestry([twin])):
        return None
    why = f"{made(now)}\nthe earlier step that passed did not run this line"
    return Suspect(now, why, "change the other operand in the same way")


def size_changers(sides: list[Side], operands: list[Value], twins: Twins) -> list[Suspect]:
    """The first is to blame. There is none if no size has changed."""
    if newcomer := next(filter(None, (_newcomer(each, twins) for each in sides)), None):
        return [newcomer]
    changed = [each for each in sides if each.dim in _old_sizes(each.value, twins)]
    stale = [each for each in sides if each not in changed and twins.of(each.value)]
    values = [each.value for each in changed] or operands
    changes = [_first_change(each, twins) for each in values if _old_sizes(each, twins)]
    if not changes:
        return []
    is_batch, first = min(changes, key=lambda each: each.is_another_batch)
    if len(changed) == 2 and all(each.suspect.value is first.value for each in changes):
        # Both sizes have followed one change, and have parted somewhere after it.
        parted = max(map(size_maker, changed), key=lambda each: each.evidence)
        return [_unlike_before(parted.value, twins, parted.fix), first]
    for side in stale:
        fixed = lineage(side.value, side.dim)[-1][0]
        if is_batch and not fixed.is_parameter and fixed.step.site != first.value.step.site:
            why = f"{made(fixed)}, which fitted only while the batch had {side.size} rows"
            return [Suspect(fixed, why, _FIXED), first]
    return [first, *map(size_maker, stale)]
