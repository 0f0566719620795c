"""The stand-in for an array, through which a NumPy reference is traced."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from strain.checking.recorder import Recorder, Untraceable, dtype_name

NO_VALUES = "A reference must keep its values in arrays; np.where can choose between two"
_METHODS = """sum mean max min var std prod cumsum argmax argmin any all clip round dot squeeze
    ravel swapaxes repeat take copy diagonal"""


class Trace(threading.local):
    """This thread's trace."""

    lines: Recorder
    is_in_reference = False
    """Otherwise NumPy's functions are themselves."""
    call: Callable[[Any, Sequence[Any], dict[str, Any]], Any]

    @contextlib.contextmanager
    def inside(self, is_in_reference: bool) -> Iterator[None]:
        before, self.is_in_reference = self.is_in_reference, is_in_reference
        try:
            yield
        finally:
            self.is_in_reference = before


TRACE = Trace()


def get_item(array: Any, key: Any) -> Any:
    return array[key]


def set_item(array: Any, key: Any, value: Any) -> None:
    array[key] = value


def convert(array: Any, dtype: Any) -> Any:
    return array.astype(dtype)


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):  # type: ignore[misc]
    """`value` is the real array. That of a `root` is contiguous, as the model's tensor is."""

    def __init__(self, value: Any, name: str, depends: bool, root: "Symbol | None" = None) -> None:
        dtype_name(value.dtype.name)
        self.value, self.name, self.root = value, name, self if root is None else root
        self.is_dependent, self.is_written = depends, False

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return TRACE.call(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return TRACE.call(function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return TRACE.call(get_item, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        TRACE.call(set_item, (self, key, value), {})

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes"):
            return getattr(self.value, name)
        if name in _METHODS.split():
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._constant(f"uses .{name} of an array"), name)

    def _constant(self, what: str) -> Any:
        if self.root.is_dependent:
            raise Untraceable(what, NO_VALUES)
        return self.value

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self._constant("turns a traced array into a plain one").astype(dtype or self.dtype)

    def __bool__(self) -> bool:
        return bool(self._constant("branches on its inputs"))

    def __float__(self) -> float:
        return float(self._constant("takes a number out of an array"))

    def __int__(self) -> int:
        return int(self._constant("takes a number out of an array"))

    def __index__(self) -> int:
        index: int = self._constant("takes a number out of an array").__index__()
        return index

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    @property
    def T(self) -> Any:  # noqa: N802
        return np.transpose(self)

    @property
    def mT(self) -> Any:  # noqa: N802
        return np.swapaxes(self, -1, -2)

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return np.copy(np.ravel(self))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self if not copy and self.dtype == dtype else TRACE.call(convert, (self, dtype), {})

    def fill(self, value: Any) -> None:
        self[...] = value


def mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """`item` with each Symbol in it changed."""
    if isinstance(item, list | tuple):
        return type(item)(mapped(each, change) for each in item)
    if isinstance(item, dict):
        return {key: mapped(each, change) for key, each in item.items()}
    return change(item) if isinstance(item, Symbol) else item


def real(item: Any) -> Any:
    return mapped(item, lambda symbol: symbol.value)


def depends(item: Any) -> bool:
    found: list[bool] = []
    mapped(item, lambda symbol: found.append(symbol.root.is_dependent))
    return any(found)


def constant(item: Any, dtype: Any = None) -> Symbol:
    value = np.array(item, dtype, order="C")
    name = TRACE.lines.constant(value.dtype.name, value.shape, value.ravel().tolist())
    return Symbol(value, name, False)


def name_of(item: Any, dtype: Any = None) -> str:
    """Of an operand, converted to `dtype`."""
    if not isinstance(item, Symbol):
        return constant(item, dtype).name
    if dtype is None or item.dtype == dtype:
        return item.name
    return TRACE.lines.emit("to", item.name, dtype=dtype_name(np.dtype(dtype).name))
