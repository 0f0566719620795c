"""What a user says of a kernel's arguments, and its translation for the C++ side."""

import inspect
import keyword
import math
import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from strain.checking.outcome import SpecError

Layout = Literal["any", "rows", "contiguous"]
Json = dict[str, Any]

# In the order of the enums in <strain/check.h>.
LAYOUTS = ("any", "rows", "contiguous")
_ORDERS = ("any", "sorted", "distinct")
DTYPES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "bool": "bool",
    "int8": "i8",
    "int16": "i16",
}
# The test that a finding prints uses these itself.
_TAKEN = {"result", "got", "seen", "storage", "data", "torch", "np", "math", "kernel", "str", "len"}


@dataclass(frozen=True)
class Tensor:
    """A tensor argument. What is left out is as `check` has it for all."""

    shape: str
    """A word for each dim: a size that Strain chooses, a number, or arithmetic such as 2*n."""
    dtype: Any = None
    """One dtype or a list, chosen apart from `dtypes`."""
    _: KW_ONLY
    layout: Layout | None = None
    align: int | None = None
    finite: bool | None = None
    low: float | None = None
    high: float | None = None
    below: str | int | None = None
    """For indices: values are from `low`, or 0, to one less than this size."""
    choices: Sequence[float] = ()
    also: Sequence[float] = ()
    """Values that stand here and there beside the others, such as an index to ignore."""
    order: Literal["any", "sorted", "distinct"] = "any"
    written: bool = False
    """The kernel may write it, though the reference does not."""
    grad: bool = True


@dataclass(frozen=True)
class Index(Tensor):
    """A tensor of indices: `Index("b", below="n")`."""

    dtype: Any = "i64"


@dataclass(frozen=True)
class Mask(Tensor):
    """A tensor of bools."""

    dtype: Any = "bool"


@dataclass(frozen=True)
class Out:
    """A tensor that only the kernel gets, to fill with the reference's next result."""

    shape: str | None = None
    dtype: Any = None
    _: KW_ONLY
    layout: Layout | None = None
    align: int | None = None


class Scalar:
    """An argument that is no tensor. Each call has one of the choices."""

    def __init__(self, *choices: Any) -> None:
        is_list = len(choices) == 1 and isinstance(choices[0], list | range)
        self.choices = tuple(choices[0]) if is_list else choices


@dataclass(frozen=True)
class Size:
    """The multiples from `min` to `max`, both included."""

    min: int = 0
    max: int | None = None
    multiple: int = 1


Parameter = Tensor | Out | Scalar


def parameter_of(given: Any) -> Parameter:
    if isinstance(given, Parameter):
        return given
    if isinstance(given, str):
        return Tensor(given)
    if given is None or isinstance(given, numbers.Number):
        return Scalar(given)
    raise SpecError(
        f"an argument is described by a {type(given).__name__}; give a shape such as 'b n', "
        "a number, or a strain.Tensor, Index, Mask, Out or Scalar"
    )


def _names_taken_by(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except ValueError:
        return []
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [name for name, each in parameters.items() if each.kind in positional]


def is_plain_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)) and not keyword.iskeyword(name)


def names_for(parameters: Sequence[Parameter], reference: Callable[..., Any]) -> list[str]:
    """The reference's own names for them, where those will do."""
    own = iter(_names_taken_by(reference))
    names: list[str] = []
    for position, parameter in enumerate(parameters):
        name = "out" if isinstance(parameter, Out) else next(own, "")
        if not is_plain_name(name) or name.startswith("grad_result"):
            name = f"arg{position}"
        while name in names or name in _TAKEN:
            name += str(position)
        names.append(name)
    return names


def dtype_names(given: Any) -> list[str]:
    """From Strain's names, or from those of PyTorch or NumPy."""
    if given is None:
        return []
    each = given if isinstance(given, list | tuple | set) else [given]
    names = [getattr(dtype, "__name__", str(dtype)).removeprefix("torch.") for dtype in each]
    return [DTYPES.get(name, name) for name in names]


def choice_of(what: str, given: str, choices: Sequence[str]) -> int:
    if given not in choices:
        raise SpecError(f"{what} is {given!r}; choose one of {', '.join(map(repr, choices))}")
    return choices.index(given)


def _dims(name: str, shape: Any) -> list[str]:
    if not isinstance(shape, str):
        raise SpecError(f"the shape of '{name}' must be a string such as 'b n', and is {shape!r}")
    return shape.replace(",", " ").split()


def _reals(values: Iterable[float | None]) -> list[str]:
    return [float(value).hex() for value in values if value is not None]


def describe_tensor(name: str, tensor: Tensor | Out) -> Json:
    described: Json = {
        "name": name,
        "is_output": isinstance(tensor, Out),
        "dims": None if tensor.shape is None else _dims(name, tensor.shape),
        "dtypes": dtype_names(tensor.dtype),
        "layouts": None if tensor.layout is None else choice_of("layout", tensor.layout, LAYOUTS),
        "alignment": tensor.align,
    }
    if isinstance(tensor, Index) and tensor.below is None and tensor.high is None:
        raise SpecError(f"the Index '{name}' needs below=, the size of what it indexes")
    if isinstance(tensor, Tensor):
        described |= {
            "finite": tensor.finite,
            "low": _reals([tensor.low]),
            "high": _reals([tensor.high]),
            "below": None if tensor.below is None else str(tensor.below),
            "choices": _reals(tensor.choices),
            "also": _reals(tensor.also),
            "order": choice_of("order", tensor.order, _ORDERS),
            "written": tensor.written,
            "grad": tensor.grad,
        }
    return {key: value for key, value in described.items() if value is not None}


def describe_size(name: str, given: Any) -> Json:
    if isinstance(given, Size):
        limits = {"min": given.min, "max": given.max, "multiple": given.multiple}
        return {key: value for key, value in limits.items() if value is not None}
    if isinstance(given, range) and len(given) > 0 and given.start % given.step == 0:
        low, high = sorted((given[0], given[-1]))
        return {"min": low, "max": high, "multiple": abs(given.step)}
    choices = [given] if isinstance(given, int) else given
    if (
        not isinstance(choices, list | set | range)
        or not 0 < len(choices) <= 1 << 20
        or not all(isinstance(choice, numbers.Integral) for choice in choices)
    ):
        raise SpecError(
            f"the size '{name}' is {given!r:.60}; give a whole number, a list of them, "
            "a range, or a strain.Size(min, max, multiple)"
        )
    return {"choices": [int(choice) for choice in choices]}


def source_of(value: Any) -> str:
    """A scalar, for the message and the test of a finding."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, tuple | list):
        items = "".join(f"{source_of(item)}, " for item in value)
        return f"({items.rstrip()})" if isinstance(value, tuple) else f"[{items[:-2]}]"
    is_literal = type(value) in (bool, int, float, str, type(None))
    return repr(value) if is_literal or type(value).__name__ == "dtype" else "..."
