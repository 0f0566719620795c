"""An index out of range: the line that made the index."""

import re

from strain.tracing.causes.dims import lineage
from strain.tracing.diagnosis import Diagnosis, describe
from strain.tracing.failure import Failure
from strain.tracing.history import INTEGERS, Value, way_between
from strain.tracing.indices import BadIndex, lookups
from strain.tracing.ops import MOVERS, REREAD

_TITLE = "an index is out of range"
_OUT_OF_RANGE = re.compile(r"(?<!Dimension )out of|[Ii]nvalid index|idx|valid range")
_OVERWRITES = ("copy", "fill", "zero")


def _holds(value: Value, number: int) -> bool:
    return value.span is not None and value.span[0] <= number <= value.span[1]


def _carrier(value: Value, number: int) -> Value | None:
    """The operand that had the number already."""
    step = value.step
    name = step.op.name
    indices = [each.index for each in lookups(name, step.given())] if step.args else []
    data = [each for each in step.inputs if not any(each is index for index in indices)]
    data = data[1:] if name in _OVERWRITES else data
    if step.op.is_view or step.op is REREAD or name in (*MOVERS, "fill", "floor", "round", "ceil"):
        # The indices that `max` or `sort` gives are no elements of its operand.
        converts = name in ("_to_copy", "to", "copy") or value.dtype not in INTEGERS
        floats = [each for each in data if converts and each.dtype.is_floating_point]
        holding = [each for each in data if _holds(each, number)]
        if name in ("sort", "topk", "max", "min") and not data[0].dtype == value.dtype:
            return None
        at_an_end = [each for each in holding if each.span and number in each.span]
        unread = [each for each in data if each.is_unread]
        return next(iter(at_an_end or holding or floats or unread), None)
    if value.span is None or step.op.takes_no_values:
        return None
    end = int(number > 0)
    return next((e for e in data if e.span and e.span[end] == value.span[end] == number), None)


def _blame(index: Value, number: int, limit: str) -> Diagnosis:
    maker = index
    while earlier := _carrier(maker, number):
        maker = earlier
    why = f"{maker.step.op.title} made {describe(maker)}"
    if maker.step.op.name == "lift_fresh":
        why = f"this made {describe(maker)} from data outside PyTorch"
    if maker.span:
        why += f", with values from {maker.span[0]} to {maker.span[1]}"
    fix = "keep the indices within that range, or make the table or the number of classes larger"
    way = way_between(maker, [index])
    return Diagnosis("index", _TITLE, maker.step.site, f"{why}\n{limit}", fix, way)


def of_bad_index(bad: BadIndex) -> Diagnosis:
    lookup = bad.lookup
    least = -lookup.size if lookup.wraps else 0
    limit = f"{bad.step.op.title} got {bad.number}, and takes {least} to {lookup.size - 1}"
    diagnosis = _blame(lookup.index, bad.number, limit)
    if lookup.size in lookup.table.shape:
        table = lineage(lookup.table, lookup.table.shape.index(lookup.size))[-1][0]
        diagnosis.others.append((table.step.site, f"the size {lookup.size} comes from here"))
    return diagnosis


def diagnose(failure: Failure) -> Diagnosis | None:
    if failure.refusal and failure.refusal.bad_index and _OUT_OF_RANGE.search(failure.message):
        return of_bad_index(failure.refusal.bad_index)
    if found := re.search("Class values must be (smaller|non-negative)", failure.message):
        for value in failure.operands:
            if value.span:
                number = value.span[found[1] == "smaller"]
                return _blame(value, number, f"one_hot got {number}")
    # A tensor of one element that is used as a subscript becomes a number first.
    if found := re.search(r"index (-?\d+) (is )?out of|list index out of", failure.message):
        for value in failure.history.latest_first()[:50]:
            numbers = value.step.noted("numbers") if not value.memory else None
            is_here = value.step.site.place == failure.site.place
            if numbers and type(numbers[0]) is int and value.step.inputs:
                if str(numbers[0]) == found[1] or (is_here and found[1] is None):
                    return _blame(value.step.inputs[0], numbers[0], f"the index was {numbers[0]}")
            if not value.memory and found[1] is None:
                break
    return None
