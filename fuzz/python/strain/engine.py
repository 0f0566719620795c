"""An engine that runs a program line by line."""

import ctypes
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import CodeType, ModuleType
from typing import Any, Literal, NamedTuple

from strain.call import Call, Row, Unsupported

Failure = Literal["refusal", "unsupported", "internal"]
Memory = ctypes.Array[ctypes.c_ubyte]


class Layout(NamedTuple):
    """Element `i` is `offset + sum(i[d] * strides[d])` elements into the storage."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


class Placed(NamedTuple):
    """Where a tensor lies. Tensors that alias each other have the same `storage`."""

    layout: Layout
    storage: int
    storage_bytes: int = 0
    """It matters only for an engine with device memory."""


class Promise(NamedTuple):
    """One promise of the contract, by its name in docs/oracle.md. None stands for all."""

    name: str
    value: float
    op: str | None = None
    dtype: str | None = None


def head_from(*modules: ModuleType) -> str:
    """The source of those modules without their docstrings, for `Engine.head`."""
    sources = (inspect.getsource(each).replace(f'"""{each.__doc__}"""', "", 1) for each in modules)
    return "\n\n\n".join(source.strip() for source in sources)


@functools.lru_cache(maxsize=4096)
def _code_of(expression: str) -> CodeType:
    return compile(expression, "<line>", "eval")


class Engine(ABC):
    """Each op is a row of source text, which Strain both runs and prints in reproducers.

    One object is made for each process, before Strain forks it.
    """

    name: str
    version: str = ""
    head: str = ""
    """The imports and helper functions that the rows need."""
    dtypes: Mapping[str, str]
    """For each of Strain's dtypes that the engine has, an expression for it."""
    ops: Mapping[str, Row] = {}
    in_place_ops: Mapping[str, Row] = {}
    out_ops: Mapping[str, Row] = {}
    promises: Sequence[Promise] = ()
    patterns: Mapping[str, str] = {}
    """The rest of what a reproducer needs, by the names in <strain/fuzz/spelling.h>."""
    options: Sequence[str] = ()
    """Which of "cpu" and "device" it finds in `settings`, if the user gives that flag."""
    has_gradients = False
    has_device_memory = False
    max_rank = 16
    slow_call_seconds = 0.0
    can_fork = True

    def __init__(self, settings: Mapping[str, str]) -> None:
        self.settings = settings
        self.namespace: dict[str, Any] = {"__name__": "program"}
        exec(compile(self.head, "<head>", "exec"), self.namespace)

    @classmethod
    def environment(cls, settings: Mapping[str, str]) -> Mapping[str, str]:
        """The variables to set before `head` runs. Reproducers set them too."""
        return {}

    def warm_up(self) -> None:  # noqa: B027
        """Runs in a process that will fork many times: the place for a slow first call."""

    @abstractmethod
    def wrap(self, memory: Memory, layout: Layout, requires_grad: bool) -> Any:
        """A tensor over Strain's memory, without a copy."""

    @abstractmethod
    def describe(self, tensor: Any) -> Placed: ...

    def computes_in(self, op: str, dtype: str) -> bool:
        """False for an op that lacks one of the engine's dtypes."""
        return True

    def classify(self, error: Exception) -> Failure:
        """What an exception from the engine means."""
        if isinstance(error, NotImplementedError):
            return "unsupported"
        is_refusal = isinstance(error, ValueError | TypeError | IndexError | RuntimeError)
        return "refusal" if is_refusal else "internal"

    def message(self, error: Exception) -> str:
        """Its first line goes into the finding's title."""
        return f"{type(error).__name__}: {error}"

    def spell(self, call: Call) -> str:
        """An expression for the line. Several results, and those of `chunk`, are a sequence."""
        rows = {"plain": self.ops, "in_place": self.in_place_ops, "out": self.out_ops}
        row = rows[call.form][call.op]
        return call.fill(row, self.dtypes) if isinstance(row, str) else row(call)

    def apply(self, call: Call, tensors: Mapping[str, Any]) -> Sequence[Any]:
        """Runs the line, with `tensors` under the names of its operands."""
        result = eval(_code_of(self.spell(call)), self.namespace | dict(tensors))
        if call.form != "plain":
            return ()
        return result if isinstance(result, tuple | list) else (result,)

    def set_threads(self, count: int) -> None:
        if count != 1:
            raise Unsupported(f"{self.name} has no thread count")

    def backward(self, root: Any, cotangent: Any | None, retain_graph: bool) -> None:
        raise Unsupported(f"{self.name} has no gradients")

    def grad(self, leaf: Any) -> Any | None:
        """A copy of the gradient that has accumulated in `leaf`, if it has one."""
        raise Unsupported(f"{self.name} has no gradients")

    def download(self, tensor: Any, host: Memory) -> None:
        """With device memory: fills `host` from the start of the tensor's storage."""
        raise NotImplementedError(f"{self.name} has device memory, and lacks download")
