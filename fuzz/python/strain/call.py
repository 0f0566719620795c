"""One line of a program, and the rows that turn it into source text."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Form = Literal["plain", "in_place", "out"]


class Unsupported(Exception):  # noqa: N818
    """A row raises this for an option or a dtype that its engine lacks."""


class Operand(NamedTuple):
    """A tensor as a row sees it. In text it stands for its variable's name."""

    name: str
    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def literal(value: object) -> str:
    """Source text that reads back with the same type and bits, and needs no import."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return f'"{value}"' if isinstance(value, str) else repr(value)


@dataclass(frozen=True, slots=True)
class Call:
    """`add_ x y` is the op "add" in the form "in_place"."""

    op: str
    form: Form
    operands: tuple[Operand, ...]
    out: Operand | None
    attributes: Mapping[str, Any]
    """Those that the line gives, and the defaults of the others. A list of dims is a list."""
    compute: str
    """The dtype to which PyTorch's rules convert the operands, other than indices and masks."""
    results: tuple[Operand, ...]
    """What the line should give, without names. It is empty if the line is not valid."""

    def __getitem__(self, index: int) -> Operand:
        return self.operands[index]

    def fill(self, pattern: str, dtypes: Mapping[str, str]) -> str:
        """Puts operands for `{0}` and `{1}`, and source text for `{out}` and each `{key}`."""
        words = {key: literal(value) for key, value in self.attributes.items()}
        if "dtype" in words:
            words["dtype"] = dtypes[self.attributes["dtype"]]
        try:
            return pattern.format(*self.operands, out=self.out, **words)
        except (IndexError, KeyError):
            raise Unsupported(f"{pattern} names something that this line lacks") from None


Row = str | Callable[[Call], str]
"""An expression for one op, or a function that gives one."""
