"""How a check ends."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Report:
    """A pass. Print it to see what was tried."""

    text: str
    calls: int
    marginal: int
    """The calls that were outside the reference's own rounding, and within other algebra's."""
    seconds: float

    def __repr__(self) -> str:
        return self.text


class Finding(AssertionError):  # noqa: N818
    """The kernel is wrong. The message has the least failing case."""

    __module__ = "strain"
    title: str
    severity: str
    """One of "memory", "wrong-result", "crash", "refusal" and "marginal"."""
    sizes: Mapping[str, int]
    test: str
    """The source of a test that needs nothing of Strain."""


class Inconclusive(Exception):  # noqa: N818
    """Too little could be judged for a pass."""

    __module__ = "strain"


class SpecError(ValueError):
    """The spec or the reference is at fault, and nothing is known of the kernel."""

    __module__ = "strain"
