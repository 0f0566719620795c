"""A `view` that the strides do not allow: the line that made the layout."""

import math
from collections.abc import Sequence

from strain.tracing.causes.dims import source_of
from strain.tracing.diagnosis import Diagnosis, describe
from strain.tracing.failure import Failure
from strain.tracing.history import Value, way_between

Pair = tuple[int, int]


def _long_dims(value: Value) -> list[int]:
    return [dim for dim, size in enumerate(value.shape) if size != 1]


def _can_merge(value: Value, pair: Pair) -> bool:
    return value.strides[pair[0]] == value.strides[pair[1]] * value.shape[pair[1]]


def _breaks(value: Value) -> list[Pair]:
    dims = _long_dims(value)
    return [pair for pair in zip(dims, dims[1:], strict=False) if not _can_merge(value, pair)]


def _merged_break(value: Value, wanted: Sequence[int]) -> Pair | None:
    """The first break in the strides that falls inside a dim of the wanted shape."""
    rest = math.prod(value.shape) // (math.prod(size for size in wanted if size != -1) or 1)
    sizes = [rest if size == -1 else size for size in wanted]
    edges = {math.prod(sizes[:count]) for count in range(len(sizes) + 1)}
    inside = (pair for pair in _breaks(value) if math.prod(value.shape[: pair[1]]) not in edges)
    return next(inside, None)


def _order(value: Value, dims: Sequence[int]) -> list[int]:
    return sorted(dims, key=lambda dim: -value.strides[dim])


def _inherited_from(value: Value, pair: Pair) -> tuple[Value, Pair] | None:
    """The operand that had the same break already."""
    step = value.step
    if not step.inputs:
        return None
    if step.op.is_view:
        parent = step.inputs[0].as_made
        outer, inner = (source_of(value, dim) for dim in pair)
        if outer and inner:
            before = (outer[1], inner[1])
            return (parent, before) if before in _breaks(parent) else None
        # The op changed a size. The break is its own unless the parent has one at these strides.
        for each in _breaks(parent):
            is_same_inside = parent.strides[each[1]] == value.strides[pair[1]]
            is_same_outside = parent.strides[each[0]] == value.strides[pair[0]]
            if is_same_outside and (is_same_inside or step.op.name != "slice"):
                return parent, each
        return None
    if "channels_last" in str(step.given().get("memory_format")):
        return None
    # A new tensor is dense, in the order of strides of the first operand that has one.
    for operand in (each.as_made for each in step.inputs if each.rank == value.rank):
        dims = [d for d in _long_dims(value) if operand.shape[d] != 1 and operand.strides[d] != 0]
        if _order(operand, dims) == _order(value, dims) != dims:
            return operand, pair if pair in _breaks(operand) else _breaks(operand)[0]
    others = (each.as_made for each in step.inputs)
    turned = (each for each in others if _order(each, _long_dims(each)) != _long_dims(each))
    operand_or_none = next((each for each in turned if 0 not in each.strides), None)
    return (operand_or_none, _breaks(operand_or_none)[0]) if operand_or_none else None


def diagnose(failure: Failure) -> Diagnosis | None:
    step = failure.step
    if "view size is not compatible" not in failure.message or step is None:
        return None
    operand = step.inputs[0]
    pair = _merged_break(operand, step.given().get("size") or [-1])
    if pair is None:
        return None
    maker, at = operand.as_made, pair
    while earlier := _inherited_from(maker, at):
        maker, at = earlier
    why = f"{maker.step.op.title} made {describe(maker, with_strides=True)}"
    if maker.step.op.is_view and maker.step.inputs:
        why += f", from {describe(maker.step.inputs[0], with_strides=True)}"
    needed = operand.strides[pair[1]] * operand.shape[pair[1]]
    return Diagnosis(
        "layout",
        f"view cannot merge dims {pair[0]} and {pair[1]} without a copy",
        maker.step.site,
        f"{why}\nmerging needs stride[{pair[0]}] = {needed}, and it is {operand.strides[pair[0]]}",
        "call reshape in place of view, or contiguous before it",
        way_between(maker, [operand]),
    )
