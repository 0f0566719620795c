"""A failure's cause, and how it is told."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from strain.tracing.history import Value
from strain.tracing.ops import UNSEEN
from strain.tracing.sites import Site

_MOST_HOPS = 12
_SHORT = {"float": "f", "bfloat": "bf", "uint": "u", "int": "i"}


def dtype_text(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    stem = name.rstrip("0123456789")
    return _SHORT.get(stem, stem) + name[len(stem) :]


def shape_text(shape: Sequence[int]) -> str:
    return f"[{','.join(map(str, shape))}]"


def describe(value: Value, with_strides: bool = False) -> str:
    text = f"{dtype_text(value.dtype)} {shape_text(value.shape)}"
    if with_strides:
        text += f", strides ({','.join(map(str, value.strides))})"
    if value.device.type != "cpu":
        text += f", on {value.device}"
    return text + ("", ", with inf", ", with NaN")[value.flaw]


def line_of(site: Site) -> dict[str, Any]:
    line: dict[str, Any] = {"file": site.file, "line": site.line}
    line |= {"place": str(site), "source": site.source}
    return line | ({"within": str(site.within)} if site.within else {})


@dataclass
class Diagnosis:
    kind: str
    title: str
    cause: Site | None
    """None if it is not known. `why` then says what is."""
    why: str
    fix: str = ""
    way: Sequence[Value] = ()
    """The tensors from the cause to the failure."""
    others: list[tuple[Site, str]] = field(default_factory=list)
    """Further lines that have a part in it, and which."""

    def _hops(self) -> list[dict[str, Any]]:
        """The ops of one call are one hop."""
        hops: list[dict[str, Any]] = []
        for value, later in zip(self.way, [*self.way[1:], None], strict=False):
            step = value.step
            is_internal = step.op.name == "detach" and self.kind != "cut-graph"
            if step.op is UNSEEN or is_internal or (later and later.step.call == step.call):
                continue
            tensor = describe(value, with_strides=self.kind == "layout")
            hops.append({"place": str(step.site), "op": step.op.title, "tensor": tensor})
        if len(hops) > _MOST_HOPS:
            half = _MOST_HOPS // 2
            hops[half:-half] = [{"place": "...", "op": "", "tensor": ""}]
        return hops

    def told(self, failed: Site, error: str) -> dict[str, Any]:
        """Plain data, which can leave the process."""
        cause = self.cause if self.cause and self.cause.file else None
        why = self.why
        if self.cause and not cause:
            why = "the tensor was made where the trace could not see, or too long ago"
        others = [line_of(site) | {"why": text} for site, text in self.others if site.file]
        return {
            "kind": self.kind,
            "title": self.title,
            "failed": line_of(failed) if failed.file else None,
            "error": error,
            "cause": cause and line_of(cause),
            "why": why,
            "others": others,
            "tensors": self._hops(),
            "fix": self.fix,
        }
