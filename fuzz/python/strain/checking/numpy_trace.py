"""Traces a NumPy reference into a program, while it runs on real arrays."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from strain.checking.job import Job, flatten
from strain.checking.native import Passed
from strain.checking.numpy_rules import COMPOSITES, MOVES, RULES, TAKE_NO_VALUES
from strain.checking.numpy_side import give, host_array
from strain.checking.numpy_symbol import (
    NO_VALUES,
    TRACE,
    Symbol,
    constant,
    depends,
    get_item,
    mapped,
    name_of,
    real,
    set_item,
)
from strain.checking.recorder import Recorder, Traced, Untraceable

__all__ = ["give", "trace"]

# NumPy hands none of these to a Symbol, so they are replaced while a reference runs.
_FACTORIES = ("zeros", "ones", "empty", "full", "arange", "eye")
_CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray")


def _folded(result: Any) -> Any:
    return (
        constant(result) if isinstance(result, np.ndarray) and result.dtype.kind == "f" else result
    )


def _view_of(source: Symbol, view: Any) -> Symbol | None:
    root = source.root
    if not np.may_share_memory(view, root.value) or min(view.strides, default=0) < 0:
        return None
    strides = [step // view.itemsize for step in view.strides]
    offset = (view.ctypes.data - root.value.ctypes.data) // view.itemsize
    name = TRACE.lines.emit(
        "as_strided", root.name, shape=view.shape, stride=strides, storage_offset=offset
    )
    return Symbol(view, name, False, root)


def _move(function: Any, first: Any, rest: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Finds where each element goes by moving its number. The number 0 stands for a new zero."""
    result = function(real(first), *real(rest), **real(options))
    parts = result if isinstance(result, list | tuple) else [result]
    if isinstance(first, Symbol):
        views = [_view_of(first, part) if isinstance(part, np.ndarray) else None for part in parts]
        if all(view is not None for view in views):
            return views if parts is result else views[0]
    if function is np.pad and (len(rest) > 1 or options.keys() - {"pad_width"}):
        raise Untraceable("calls pad with anything but zeros")
    sources = [
        each if isinstance(each, Symbol) else constant(each)
        for each in (first if isinstance(first, list | tuple) else [first])
    ]
    dtype, numbers, count = parts[0].dtype, [], 1
    flats = [name_of([0], dtype)]
    for source in sources:
        flats.append(TRACE.lines.reshape(name_of(source, dtype), [source.size]))
        numbers.append(np.arange(count, count + source.size).reshape(source.shape))
        count += source.size
    moved = function(
        numbers if isinstance(first, list | tuple) else numbers[0], *real(rest), **real(options)
    )
    flat = TRACE.lines.cat(flats, 0)
    symbols = [
        Symbol(
            np.array(part, order="C"),
            TRACE.lines.take(flat, count, name_of(np.ravel(places)), np.shape(part)),
            depends(first),
        )
        for part, places in zip(parts, moved if parts is result else [moved], strict=True)
    ]
    return symbols if parts is result else symbols[0]


def _picks(array: Symbol, key: Any) -> tuple[Symbol, list[tuple[str, Sequence[int]] | None]]:
    """For indices that depend on the inputs: the array after the key's slices, and the rest."""
    key = key if isinstance(key, tuple) else (key,)
    is_pick = [not isinstance(each, slice) and each is not None and each is not ... for each in key]
    if any(
        pick and np.asarray(real(each)).dtype == bool
        for each, pick in zip(key, is_pick, strict=True)
    ):
        raise Untraceable("indexes by a mask of its inputs", "Use np.where")
    sliced = array[
        tuple(slice(None) if pick else each for each, pick in zip(key, is_pick, strict=True))
    ]
    picks: list[tuple[str, Sequence[int]] | None] = []
    for each, pick in zip(key, is_pick, strict=True):
        whole_dims = sliced.ndim - len(key) + 1 if each is ... else 1
        picks += [(name_of(each), np.shape(real(each)))] if pick else [None] * whole_dims
    return sliced, picks


def _get(array: Symbol, key: Any) -> Any:
    if not depends(key):
        key = key if isinstance(key, tuple) else (key,)
        # With an ellipsis, NumPy gives a view of one element and not a copy.
        has_ellipsis = any(each is ... for each in key)
        return _move(get_item, array, [key if has_ellipsis else (*key, ...)], {})
    result = np.array(array.value[real(key)], order="C")
    sliced, picks = _picks(array, key)
    places, shape = TRACE.lines.positions(sliced.shape, picks)
    return Symbol(result, TRACE.lines.take(sliced.name, sliced.size, places, shape), True)


def _set(array: Symbol, key: Any, value: Any) -> None:
    lines, values, target = TRACE.lines, name_of(value, array.dtype), array
    if isinstance(key, Symbol) and key.dtype == bool and np.size(real(value)) == 1:
        mask = lines.reshape(key.name, [*key.shape, *[1] * (array.ndim - key.ndim)])
        values = lines.emit("where", mask, lines.reshape(values, []), array.name)
    elif depends(key):
        target, picks = _picks(array, key)
        values = lines.put(
            target.name, target.shape, lines.positions(target.shape, picks), values, "scatter"
        )
    elif (part := _get(array, key)).root is array.root:
        target = part
    else:
        places = np.asarray(np.arange(array.size).reshape(array.shape)[real(key)])
        values = lines.put(
            array.name,
            array.shape,
            (name_of(places.ravel()), list(places.shape)),
            values,
            "scatter",
        )
    lines.add([], "copy_", target.name, values)
    array.value[real(key)] = real(value)
    array.root.is_written = True
    array.root.is_dependent |= depends([key, value])


def _call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    with TRACE.inside(False):
        if (outs := kwargs.pop("out", None)) is not None:
            out = outs[0] if isinstance(outs, tuple) else outs
            if not isinstance(out, Symbol):
                raise Untraceable("writes into an array that it has not made", NO_VALUES)
            out[...] = _call(function, args, kwargs)
            return out
        if function is get_item or function is set_item:
            return (_get if function is get_item else _set)(*args)
        if function in COMPOSITES:
            return COMPOSITES[function](*args, **kwargs)
        if function in MOVES and not depends([args[1:], kwargs]):
            return _move(function, args[0], args[1:], kwargs)
        owner = getattr(function, "__self__", None)
        prefix = f"numpy.{owner.__name__}" if isinstance(owner, np.ufunc) else "numpy"
        name = f"{prefix}.{function.__name__}"
        if function not in RULES and function not in TAKE_NO_VALUES and depends([args, kwargs]):
            raise Untraceable(f"calls {name}")
        result = function(*real(args), **real(kwargs))
        if function is np.empty_like:
            result.fill(0)
        if function not in RULES:
            return (
                constant(result)
                if function in TAKE_NO_VALUES and isinstance(result, np.ndarray)
                else _folded(result)
            )
        result = np.array(result, order="C")
        try:
            return Symbol(result, RULES[function](result, *args, **kwargs), depends([args, kwargs]))
        except TypeError as error:
            raise Untraceable(f"calls {name} with options such as where= or initial=") from error


def _replacement(name: str, original: Any) -> Callable[..., Any]:
    @functools.wraps(original)
    def replaced(*args: Any, **kwargs: Any) -> Any:
        if not TRACE.is_in_reference:
            return original(*args, **kwargs)
        with TRACE.inside(False):
            if name in _FACTORIES and not depends([args, kwargs]):
                made = (np.zeros if name == "empty" else original)(*real(args), **real(kwargs))
                return constant(made)
            if name == "full":
                return np.copy(np.broadcast_to(args[1], args[0]))
            first = args[0] if args else None
            if isinstance(first, list | tuple) and depends(first):
                first = np.stack(first)
            if not isinstance(first, Symbol):
                return original(*mapped(args, Symbol.__array__), **kwargs)
            dtype = kwargs.get("dtype", args[1] if len(args) > 1 else None) or first.dtype
            return first.astype(dtype, copy=name == "array")

    return replaced


@contextlib.contextmanager
def _tracing() -> Iterator[Recorder]:
    originals = {name: getattr(np, name) for name in _FACTORIES + _CONVERSIONS}
    TRACE.lines, TRACE.call = Recorder(), _call
    vars(np).update({name: _replacement(name, each) for name, each in originals.items()})
    try:
        with np.errstate(all="ignore"):
            yield TRACE.lines
    finally:
        vars(np).update(originals)


def trace(
    job: Job,
    reference: Callable[..., Any],
    scalars: Mapping[str, Any],
    inputs: Mapping[str, Passed],
    *,
    grad: bool,
    is_careful: bool,
) -> Traced:
    with _tracing() as lines:
        symbols = {}
        for name, passed in inputs.items():
            lines.declare(name, passed)
            symbols[name] = Symbol(host_array(passed).copy(), name, True)
        with TRACE.inside(True):
            returned = flatten(reference(*job.arguments({**symbols, **scalars})))
        written = {id(symbol) for symbol in symbols.values() if symbol.is_written}
        results = [(path, result) for path, result in returned if id(result) not in written]
        for _, result in results:
            if not isinstance(result, Symbol | np.ndarray | np.generic):
                raise Untraceable(f"returns a {type(result).__name__}", "Return arrays")
        names = [name_of(result) for _, result in results]
        return Traced(lines.text(), names, [(path, real(result)) for path, result in results])
