"""An engine that takes whole programs, each as one Python function."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from strain.engine import Engine, Layout

Compiled = Callable[..., Sequence[Any]]


class Mode(NamedTuple):
    """One way to run a program: up to some stage of the compiler, or with some option."""

    name: str
    """It ends a finding's title, after "in"."""
    compile: str
    """An expression for the compiled function, in which `$program` is the plain one."""
    share: int = 1
    """How often a campaign picks it. With zero, it only tells which stage goes wrong first."""
    engine: str | None = None
    """The engine whose bug it is if this mode fails, where that is another one."""


class Recording:
    """The function for one whole run, as its lines come in."""

    def __init__(self) -> None:
        self.inputs: dict[str, Any] = {}
        self.layouts: list[tuple[Layout, bool]] = []
        self.statements: list[str] = []
        self._names = 0

    def new_name(self) -> str:
        self._names += 1
        return f"t{self._names}"

    def source(self, outputs: Sequence[str]) -> str:
        returned = "".join(f"{name}, " for name in outputs)
        body = "".join(f"    {line}\n" for line in [*self.statements, f"return ({returned})"])
        return f"def program({', '.join(self.inputs)}):\n{body}"


class Compiler(Engine):
    """Its rows become the lines of a function, which takes the declared tensors."""

    modes: Sequence[Mode]
    """The plainest comes first, and a finding names the first that fails."""
    programs_per_compile = 0
    """For a slow compiler: a campaign joins this many, and runs them on many sets of data."""
    kept_programs = 32

    _compiled: dict[Hashable, Compiled] | None = None

    def run(self, mode: Mode, recording: Recording, outputs: Sequence[str]) -> Sequence[Any]:
        """The tensors that those names have at the end of the program."""
        source = recording.source(outputs)
        key = (mode.name, source, *recording.layouts, self.state())
        if self._compiled is None:
            self._compiled = {}
        if key not in self._compiled:
            if len(self._compiled) >= self.kept_programs:
                self._compiled.clear()
                self.forget()
            self._compiled[key] = self.compile(mode, source)
        return self._compiled[key](*recording.inputs.values())

    def compile(self, mode: Mode, source: str) -> Compiled:
        namespace = dict(self.namespace)
        exec(compile(source, "<program>", "exec"), namespace)
        compiled: Compiled = eval(mode.compile.replace("$program", "program"), namespace)
        return compiled

    def state(self) -> Hashable:
        """What a compiled function depends on, besides its source and its inputs' layouts."""
        return None

    def forget(self) -> None:
        """Frees what the compiler keeps of earlier programs."""

    def places_reached(self) -> int:
        """How many places in the compiler have been reached so far, such as lines or passes."""
        return 0
