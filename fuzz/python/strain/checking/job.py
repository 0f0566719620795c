"""What both processes of a check know: the arguments, and how to make and read their tensors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from strain.checking.native import Answer, Passed
from strain.checking.spec import Out, Parameter, Scalar


@dataclass(frozen=True)
class Job:
    kernel: Callable[..., Any]
    parameters: Mapping[str, Parameter]
    arrays: str
    device: str
    """Empty for the CPU."""
    size_names: Sequence[str]

    def take_scalars(self, numbers: Iterator[int]) -> dict[str, Any]:
        """Reads past the sizes, and gives the scalars that follow them."""
        list(islice(numbers, len(self.size_names)))
        scalars = {name: each for name, each in self.parameters.items() if isinstance(each, Scalar)}
        return {name: scalars[name].choices[next(numbers)] for name in sorted(scalars)}

    def tensor_names(self) -> list[str]:
        """In the order in which the C++ side sends them."""
        tensors = [name for name, each in self.parameters.items() if not isinstance(each, Scalar)]
        return sorted(tensors, key=lambda name: isinstance(self.parameters[name], Out))

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values[name] for name in self.parameters if name in values]


class Side(Protocol):
    """The kernel's process, for one library of arrays."""

    def call(
        self, scalars: Mapping[str, Any], passed: Sequence[Passed], filler: int | None
    ) -> Answer:
        """Gives the results to the C++ side. With a filler, its allocations are guarded."""


def flatten(result: Any, name: str = "result") -> list[tuple[str, Any]]:
    """Each tensor in what a function has returned, with an expression for it."""
    if isinstance(result, tuple | list):
        items = [(f"{name}[{index}]", item) for index, item in enumerate(result)]
    elif isinstance(result, dict):
        items = [(f"{name}[{key!r}]", result[key]) for key in sorted(result, key=str)]
    else:
        return [] if result is None else [(name, result)]
    return [leaf for path, item in items for leaf in flatten(item, path)]
