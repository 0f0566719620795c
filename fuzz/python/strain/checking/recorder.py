"""Writes the lines of a reference's program, for both tracers."""

import linecache
import math
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from strain.checking.native import Passed, is_users
from strain.checking.spec import DTYPES

_MOST_LINES = 10_000
_MOST_OPERANDS = 64


class Untraceable(BaseException):
    """It is no Exception, so that a reference's own `except` cannot hide it."""

    def __init__(self, what: str, advice: str = "") -> None:
        frame = _users_frame()
        place = ""
        if frame is not None:
            file, line = frame.f_code.co_filename, frame.f_lineno
            place = f"\nat {file}:{line}: {linecache.getline(file, line).strip()}"
        advice = advice or "Write it with the ops that `strain ops` lists"
        super().__init__(f"the reference {what}, which Strain cannot trace{place}\n{advice}.")


class TooLong(BaseException):
    """The program is past the limit on its lines."""


class Traced(NamedTuple):
    text: str
    results: list[str]
    values: list[tuple[str, Any]]
    """What the reference gave, with an expression for each."""


def _users_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _text_of(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(str, value))}]"
    return str(value)


def dtype_name(name: str) -> str:
    if name not in DTYPES:
        raise Untraceable(f"makes a tensor of {name}", f"Strain has {', '.join(DTYPES)}")
    return DTYPES[name]


def broadcast(shapes: Sequence[Sequence[int]]) -> list[int]:
    rank = max(map(len, shapes))
    padded = [[1] * (rank - len(shape)) + list(shape) for shape in shapes]
    return [next((size for size in sizes if size != 1), 1) for sizes in zip(*padded, strict=True)]


class Recorder:
    def __init__(self) -> None:
        self._lines = ["strain 1"]

    def text(self) -> str:
        return "\n".join(self._lines)

    def add(self, results: Sequence[str], op: str, *operands: str, **attributes: Any) -> None:
        if len(self._lines) > _MOST_LINES:
            raise TooLong
        frame = _users_frame()
        place = f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
        line = self.line(results, op, operands, attributes)
        self._lines.append(" ".join([line, "#", *place.split()]))

    @staticmethod
    def line(
        results: Sequence[str], op: str, operands: Sequence[str], attributes: Mapping[str, Any]
    ) -> str:
        given = [f"{key}={_text_of(each)}" for key, each in attributes.items() if each is not None]
        return " ".join([f"{','.join(results)} = {op}" if results else op, *operands, *given])

    def declare(self, name: str, passed: Passed) -> None:
        self.add([name], "tensor", dtype=dtype_name(passed.dtype), shape=passed.shape, value=0)

    def fresh(self) -> str:
        """No argument's name starts as this does."""
        return f"_{len(self._lines)}"

    def emit(self, op: str, *operands: str, **attributes: Any) -> str:
        name = self.fresh()
        self.add([name], op, *operands, **attributes)
        return name

    def constant(self, dtype: str, shape: Sequence[int], values: Sequence[Any]) -> str:
        """`dtype` is its library's own name for it, and `values` are in row-major order."""
        is_uniform = len(values) > 0 and values.count(values[0]) == len(values)
        data = {"value": values[0]} if is_uniform else {"values": values}
        return self.emit("tensor", dtype=dtype_name(dtype), shape=list(shape), **data)

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        return self.emit("reshape", name, shape=list(shape))

    def cat(self, names: Sequence[str], dim: int) -> str:
        if len(names) > _MOST_OPERANDS:
            starts = range(0, len(names), _MOST_OPERANDS)
            names = [self.cat(names[at : at + _MOST_OPERANDS], dim) for at in starts]
            return self.cat(names, dim)
        return self.emit("cat", *names, dim=dim)

    def positions(
        self,
        shape: Sequence[int],
        picks: Sequence[tuple[str, Sequence[int]] | None],
    ) -> tuple[str, list[int]]:
        """For `x[picks]`: the row-major place in `x` of each element, and the result's shape.

        A pick is the name and the shape of a tensor of indices, or None for all of a dim.
        """
        picks = [*picks, *[None] * (len(shape) - len(picks))]
        picked = [dim for dim, pick in enumerate(picks) if pick is not None]
        middle = broadcast([pick[1] for pick in picks if pick is not None])
        kept = [dim for dim, pick in enumerate(picks) if pick is None]
        before = picked[0] if picked[-1] - picked[0] == len(picked) - 1 else 0
        result = [shape[dim] for dim in kept]
        result[before:before] = middle
        total = self.constant("int64", (), [0])
        for dim, pick in enumerate(picks):
            if pick is None:
                term = self.emit("tensor", dtype="i64", shape=[shape[dim]], fill="arange")
                place = kept.index(dim) + (len(middle) if kept.index(dim) >= before else 0)
                lined_up = [shape[dim], *[1] * (len(result) - place - 1)]
            else:
                index = self.emit("to", pick[0], dtype="i64")
                wrapped = self.emit("add", index, other=shape[dim])
                term = self.emit("where", self.emit("lt", index, other=0), wrapped, index)
                lined_up = [*pick[1], *[1] * (len(kept) - before)]
            term = self.emit("mul", self.reshape(term, lined_up), other=math.prod(shape[dim + 1 :]))
            total = self.emit("add", total, term)
        return self.reshape(total, [math.prod(result)]), result

    def take(self, name: str, count: int, positions: str, shape: Sequence[int]) -> str:
        """The elements at those row-major places of a tensor of `count`."""
        return self.reshape(
            self.emit("index_select", self.reshape(name, [count]), positions, dim=0), shape
        )

    def put(
        self, name: str, shape: Sequence[int], places: tuple[str, list[int]], values: str, op: str
    ) -> str:
        """A copy of the tensor, with `values` scattered to those places."""
        spread = self.reshape(self.emit("expand", values, shape=places[1]), [math.prod(places[1])])
        flat = self.reshape(name, [math.prod(shape)])
        return self.reshape(self.emit(op, flat, places[0], spread, dim=0), shape)
