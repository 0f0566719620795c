"""Calls a kernel on NumPy's arrays, and guards the arrays that it allocates."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from strain.checking import native
from strain.checking.job import Job, flatten
from strain.checking.native import Answer, Passed, Use

# Its place in NumPy's table of C functions, which never changes.
_SET_HANDLER = 304
_CAPSULE_NAME = b"mem_handler"


def host_array(passed: Passed) -> Any:
    """Over Strain's own memory."""
    dtype = np.dtype(passed.dtype)
    memory = native.memory_at(passed.storage, passed.storage_bytes)
    strides = [step * dtype.itemsize for step in passed.strides]
    offset = 0 if 0 in passed.shape else passed.offset * dtype.itemsize
    return np.ndarray(passed.shape, dtype, memory, offset, strides)


def give(name: str, result: Any) -> None:
    if not isinstance(result, np.ndarray | np.generic):
        return native.give(name, f"no array, but a {type(result).__name__}", (), 0, 0)
    dense = np.asarray(result, order="C")
    native.give(name, str(dense.dtype), dense.shape, dense.ctypes.data, dense.nbytes)


def _guard_allocations() -> None:
    address, name, item = ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object
    new_capsule = ctypes.PYFUNCTYPE(item, address, name, address)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    content = ctypes.PYFUNCTYPE(address, item, name)(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = content(np.empty.__self__._ARRAY_API, None)
    set_handler = ctypes.PYFUNCTYPE(item, item)(
        ctypes.cast(table, ctypes.POINTER(address))[_SET_HANDLER]
    )
    set_handler(new_capsule(native.library().strain_check_numpy_handler(), _CAPSULE_NAME, None))


class NumpySide:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._names = job.tensor_names()
        _guard_allocations()

    def call(
        self, scalars: Mapping[str, Any], passed: Sequence[Passed], filler: int | None
    ) -> Answer:
        arrays = [host_array(each) for each in passed]
        named = dict(zip(self._names, arrays, strict=True))
        uses = zip(passed, arrays, strict=True)
        own = {id(array) for each, array in uses if each.use in (Use.WRITTEN, Use.OUTPUT)}
        try:
            returned = self._job.kernel(*self._job.arguments({**named, **scalars}))
        except BaseException as error:
            native.say(native.describe_error(error))
            return Answer.REFUSED
        for name, result in flatten(returned):
            if id(result) not in own:
                give(name, result)
        return Answer.DONE
