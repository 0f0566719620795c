"""The bridge to fuzz/checking/python/interface.cc, whose enums these mirror."""

import ctypes
import functools
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from enum import IntEnum
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from strain.checking.spec import DTYPES


class Task(IntEnum):
    TRACE = 0
    ADMIT = 1
    LAUNCH = 2
    TICK = 3
    CALL = 4


class Answer(IntEnum):
    DONE = 0
    NO = 1
    REFUSED = 2
    OVERRAN = 3
    ABORT = 4


class Use(IntEnum):
    INPUT = 0
    LEAF = 1
    WRITTEN = 2
    OUTPUT = 3
    COTANGENT = 4


class Passed(NamedTuple):
    """A tensor in Strain's memory. Its region is its storage and the margins around that."""

    use: int
    result: int
    dtype: str
    storage: int
    storage_bytes: int
    region: int
    region_bytes: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


_DTYPES = tuple(DTYPES)
_Numbers = ctypes.POINTER(ctypes.c_int64)
Callback = ctypes.CFUNCTYPE(ctypes.c_int, _Numbers)


@functools.cache
def library() -> ctypes.CDLL:
    home = Path(__file__).parents[1]
    # In the wheel it is inside the package, and in a build or an installed prefix beside it.
    inside = home / "libexec/strain/python/check.so"
    loaded = ctypes.CDLL(str(inside if inside.exists() else home.with_name("check.so")))
    text, address, integer = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int
    loaded.strain_check_run.argtypes = [text, Callback]
    loaded.strain_check_run.restype = text
    loaded.strain_check_serve.argtypes = [integer, integer, Callback]
    loaded.strain_check_say.argtypes = [text]
    give: list[Any] = [text, text, _Numbers, integer, address, ctypes.c_int64, integer]
    loaded.strain_check_give.argtypes = give
    loaded.strain_check_numpy_handler.restype = address
    return loaded


def say(text: str) -> None:
    library().strain_check_say(text.replace("\0", " ").encode(errors="replace"))


def give(
    name: str, dtype: str, shape: Sequence[int], address: int, size: int, is_gradient: bool = False
) -> None:
    """A contiguous tensor of `size` bytes. `dtype` is its library's own name for it."""
    dims = (ctypes.c_int64 * len(shape))(*shape)
    library().strain_check_give(
        name.encode(),
        DTYPES.get(dtype, dtype).encode(),
        dims,
        len(shape),
        address,
        size,
        is_gradient,
    )


def memory_at(address: int, size: int) -> Any:
    return (ctypes.c_ubyte * size).from_address(address)


def tensors_in(numbers: Iterator[int]) -> list[Passed]:
    tensors = []
    for use in numbers:
        result, dtype, storage, size, region, region_size, offset, rank = islice(numbers, 8)
        shape, strides = tuple(islice(numbers, rank)), tuple(islice(numbers, rank))
        places = (storage, size, region, region_size, offset)
        tensors.append(Passed(use, result, _DTYPES[dtype], *places, shape, strides))
    return tensors


def describe_error(error: BaseException) -> str:
    """What was raised, and the last of the user's lines that it came through."""
    text = "".join(traceback.format_exception_only(error)).strip()
    frames = [each for each in traceback.extract_tb(error.__traceback__) if is_users(each.filename)]
    place = f"\nat {frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""
    return text[:1500] + place


@functools.cache
def is_users(filename: str) -> bool:
    ours = Path(__file__).parent
    libraries = {"torch", "numpy", "triton", "contextlib.py", "functools.py"}
    path = Path(filename)
    return path.parent != ours and not ("lib" in path.parts and libraries.intersection(path.parts))


class Answerer:
    """Answers the C++ side's tasks. An exception cannot pass through that, so it is kept."""

    def __init__(self, answer: Callable[[int, Iterator[int]], Answer]) -> None:
        self.error: BaseException | None = None
        loop = self._loop(answer)
        next(loop)
        self.callback = Callback(loop.send)

    # A function would take a pending Ctrl-C before its `try`. A generator resumes inside it.
    def _loop(self, answer: Callable[[int, Iterator[int]], Answer]) -> Generator[int, Any, None]:
        result = Answer.DONE
        while True:
            try:
                while True:
                    task = yield result
                    result = answer(task[0], iter(task[2 : 2 + task[1]]))
            except GeneratorExit:
                return
            except BaseException as error:
                self.error, result = error, Answer.ABORT
                say("".join(traceback.format_exception(error)))
