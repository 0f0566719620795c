"""Sends a tensor's history along with it, from a DataLoader's worker or any other process."""

from typing import Any

from strain.tracing.history import History, Step, Value
from strain.tracing.ops import REREAD, UNSEEN, Op
from strain.tracing.sites import Site

_MOST_VALUES = 400
_SPECIAL = {each.name: each for each in (REREAD, UNSEEN)}
_PLAIN = (bool, int, float, type(None))


def _oddest_first(value: Value) -> list[Value]:
    """If only some samples of a batch fit in, those are the ones that may be blamed."""

    def is_usual(each: Value) -> bool:
        is_extreme = each.span and value.span and set(each.span) & set(value.span)
        return not each.flaw and not is_extreme

    return sorted(value.step.inputs, key=is_usual)


def _site_data(site: Site | None) -> Any:
    return site and (*site[:3], _site_data(site.within))


def _site_from(data: Any) -> Site:
    return Site(data[0], data[1], data[2], data[3] and _site_from(data[3]))


def pack(last: Value) -> list[Any]:
    """Plain data, with the oldest value first."""
    chosen: dict[Value, None] = {}
    pending = [last]
    while pending and len(chosen) < _MOST_VALUES:
        value = pending.pop()
        if value not in chosen:
            chosen[value] = None
            pending += [*reversed(_oddest_first(value)), value.as_made]
    values = sorted(chosen, key=lambda each: each.step.serial)
    places = {value: at for at, value in enumerate(values)}

    def argument(given: Any) -> Any:
        if isinstance(given, Value):
            return (places[given],) if given in places else None
        if isinstance(given, list):
            return [argument(each) for each in given]
        return given if isinstance(given, _PLAIN) else str(given)

    packed = []
    for value in values:
        step = value.step
        is_whole = all(each in places for each in step.inputs)
        given = {key: argument(each) for key, each in step.given().items()} if is_whole else {}
        op = (step.op.name, step.op.title, step.op.is_view, step.op.is_blank)
        inputs = [places[each] for each in step.inputs if each in places]
        tensor = (tuple(value.shape), value.strides, value.dtype, value.device)
        facts = (
            int(value.flaw),
            value.is_unread,
            value.span,
            places.get(value.as_made) if value.first else None,
        )
        packed.append((op, _site_data(step.site), step.call, inputs, given, tensor, facts))
    return packed


def unpack(history: History, tensor: Any, packed: list[Any]) -> None:
    values: list[Value] = []
    calls: dict[int, int] = {}

    def argument(data: Any) -> Any:
        if isinstance(data, tuple):
            return values[data[0]]
        return [argument(each) for each in data] if isinstance(data, list) else data

    for (name, title, is_view, is_blank), site, call, inputs, given, layout, facts in packed:
        names = list(given)
        op = _SPECIAL.get(name) or Op(
            name, title, None, names, names, (), (), is_view, False, is_blank
        )
        step = Step(op, _site_from(site), calls.get(call, 0), [values[at] for at in inputs])
        calls[call] = step.call
        step.args = [argument(each) for each in given.values()] if given else None
        shape, strides, dtype, device = layout
        value = Value(step, shape, strides, dtype, device, -step.serial)
        value.flaw, value.is_unread, value.span, first = facts
        value.first = None if first is None else values[first]
        values.append(value)
        history.remember(value)
    history.adopt(tensor, values[-1])
