"""Pairs the tensors of a failing pass with those of an earlier pass through the same lines."""

from collections import defaultdict

from strain.tracing.causes.dims import call_operands, data_operands
from strain.tracing.failure import Failure
from strain.tracing.history import Value, ancestry

_MOST_PASSES = 200
_MOST_PAIRS = 5000
_NEAR = 60


def _weights(values: list[Value]) -> set[int]:
    return {each.memory for each in values if each.is_parameter}


def _layer_of(value: Value) -> int:
    """The nearest weight before it, which tells apart the layers that share a line."""
    near = zip(range(_NEAR), ancestry([value], lambda each: not each.is_parameter), strict=False)
    return next((each.memory for _, each in near if each.is_parameter), 0)


def _paired(now: list[Value], then: list[Value]) -> list[tuple[Value, Value]]:
    """By the lines that made them, and what is left by position."""
    pairs, left, rest = [], [], list(then)
    for value in now:
        site = value.as_made.step.site
        twin = next((each for each in rest if each.as_made.step.site == site), None)
        if twin is None:
            left.append(value)
        else:
            pairs.append((value, twin))
            rest.remove(twin)
    return pairs + (list(zip(left, rest, strict=True)) if len(left) == len(rest) else [])


class Twins:
    """Each pair is a tensor of the failing pass and its twin, whose sources are paired in turn."""

    def __init__(self, pairs: list[tuple[Value, Value]]) -> None:
        self._twins: dict[Value, Value] = {}
        pending = list(pairs)
        while pending and len(self._twins) < _MOST_PAIRS:
            value, twin = (each.as_made for each in pending.pop())
            if value not in self._twins:
                self._twins[value] = twin
                if value is not twin:
                    pending += _paired(data_operands(value), data_operands(twin))

    def of(self, value: Value) -> Value | None:
        return self._twins.get(value.as_made)


def at_the_failing_line(
    failure: Failure, operands: list[Value], call: int
) -> list[tuple[Value, Value]]:
    """`operands` are what the failing call was given."""
    recent = [each for each in failure.history.latest_first() if each.memory]
    site = failure.step.site if failure.step else failure.site
    passes: dict[int, list[Value]] = defaultdict(list)
    for value in recent:
        at = value.step.site
        is_there = at.place == site.place and (at.offset == site.offset or not site.offset)
        if is_there and value.step.call != call and not value.step.is_forgotten:
            passes[value.step.call].append(value)
            if len(passes) > _MOST_PASSES:
                break
    data = [each for each in operands if not each.is_parameter]
    layers = [_layer_of(each) for each in data]
    for earlier, results in passes.items():
        given = call_operands(results, earlier)
        pairs = _paired(data, [each for each in given if not each.is_parameter])
        is_same_layer = all(_layer_of(twin) in layers for _, twin in pairs)
        if pairs and is_same_layer and _weights(operands) <= _weights(given):
            return pairs + [(each, each) for each in operands if each.is_parameter]
    if passes:
        return []
    # A line such as `b, n = x.shape` runs no op, so its operands' own lines must do.
    pairs = []
    for value, layer in zip(data, layers, strict=True):
        step = value.as_made.step
        same = (
            each
            for each in recent
            if (each.step.site, each.step.op) == (step.site, step.op)
            and each.step.call < step.call
            and _layer_of(each) == layer
        )
        twin = next(same, None) if failure.step is None and step.site.file else None
        pairs += [(value, twin)] if twin else []
    return pairs
