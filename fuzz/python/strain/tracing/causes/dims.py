"""Where a dim of a tensor comes from, through one op or one call in the user's code."""

import math

from strain.tracing.history import Value, ancestry

Dim = tuple[Value, int]

RESHAPES = frozenset(
    "view _unsafe_view reshape _reshape_alias flatten unflatten view_as squeeze unsqueeze".split()
)
_PRODUCTS = frozenset("mm addmm bmm baddbmm matmul".split())


def _turned(value: Value, dim: int) -> int | None:
    name, given, rank = value.step.op.name, value.step.given(), value.rank
    if name == "permute" and given:
        return int(given["dims"][dim]) % rank
    if name == "t" or (name == "transpose" and given):
        a, b = int(given.get("dim0", 0)) % rank, int(given.get("dim1", 1)) % rank
        return {a: b, b: a}.get(dim, dim)
    return None


def _candidates(value: Value, dim: int) -> list[Dim]:
    """Each has that size only if the op has passed it on."""
    step = value.step
    name, given, inputs = step.op.name, step.given(), step.inputs
    first, from_end = inputs[0], dim - value.rank
    if (turned := _turned(value, dim)) is not None:
        return [(first, turned)]
    if name in RESHAPES:
        before = math.prod(value.shape[:dim])
        return [(first, at) for at in range(first.rank) if math.prod(first.shape[:at]) == before]
    if name in _PRODUCTS and len(inputs) > 1:
        return [(inputs[-1] if from_end == -1 else inputs[-2], from_end)]
    if name in ("linear", "embedding") and len(inputs) > 1:
        data, weight = inputs[:2] if name == "linear" else inputs[1::-1]
        return [(weight, int(name == "embedding")) if from_end == -1 else (data, dim)]
    if "conv" in name and len(inputs) > 1 and dim == 1:
        return [(inputs[1], int(bool(given.get("transposed"))))]
    along = given.get("dim")
    if name == "stack" and along is not None:
        at = along % value.rank
        return [] if dim == at else [(each, dim - (dim > at)) for each in inputs]
    if along not in (None, []) and value.rank < first.rank:
        dropped = {each % first.rank for each in (along if isinstance(along, list) else [along])}
        return [(first, at) for at in range(first.rank) if at not in dropped][dim : dim + 1]
    if name.startswith("new_"):
        return []
    aligned = [(each, from_end) for each in inputs] + [(each, dim) for each in inputs]
    # A weight has the size of its activations, and says less about where that came from.
    return sorted(aligned, key=lambda each: each[0].is_parameter)


def source_of(value: Value, dim: int) -> Dim | None:
    """The operand's dim that this one is, or None if the op made its size."""
    if value.first is not None:
        return value.first, dim
    if not value.step.inputs:
        return None
    for operand, at in _candidates(value, dim):
        if -operand.rank <= at < operand.rank and operand.shape[at] == value.shape[dim]:
            return operand, at % operand.rank
    return None


def call_operands(values: list[Value], call: int) -> list[Value]:
    """What the call was given, of all that it has made these from."""
    inside = ancestry(values, lambda each: each.step.call == call)
    return [each for each in inside if each.step.call != call]


def data_operands(value: Value) -> list[Value]:
    return [each for each in call_operands([value], value.step.call) if not each.is_parameter]


def source_outside(value: Value, dim: int, call: int) -> Dim | None:
    """As `source_of`, through all the ops of a call, which may fold dims and unfold them again."""
    here: Dim | None = (value, dim)
    last = value
    while here is not None and here[0].step.call == call:
        last = here[0]
        here = source_of(*here)
    if here is not None or not last.step.inputs or last.step.op.name not in RESHAPES:
        return here
    if last.step.inputs[0].step.call != call:
        return None
    for operand in call_operands([value], call):
        if not operand.is_parameter and operand.shape[dim : dim + 1] == value.shape[dim : dim + 1]:
            return operand, dim
    return None


def lineage(value: Value, dim: int) -> list[Dim]:
    """The dim in the result of each call that passed it on, back to the one that made its size."""
    dims = [(value.as_made, dim)]
    while earlier := source_outside(*dims[-1], dims[-1][0].step.call):
        dims.append((earlier[0].as_made, earlier[1]))
    return dims
