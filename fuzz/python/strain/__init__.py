"""Strain's Python side: `check` for a kernel, and the classes that describe an engine.

docs/check.md and docs/python.md are the manuals. The oracle is in C++.
"""

from strain.call import Call, Operand, Row, Unsupported
from strain.checking.check import check
from strain.checking.outcome import Finding, Inconclusive, Report, SpecError
from strain.checking.spec import Index, Mask, Out, Scalar, Size, Tensor
from strain.compiler import Compiler, Mode
from strain.engine import Engine, Failure, Layout, Placed, Promise

__all__ = [
    "Call",
    "Compiler",
    "Engine",
    "Failure",
    "Finding",
    "Inconclusive",
    "Index",
    "Layout",
    "Mask",
    "Mode",
    "Operand",
    "Out",
    "Placed",
    "Promise",
    "Report",
    "Row",
    "Scalar",
    "Size",
    "SpecError",
    "Tensor",
    "Unsupported",
    "check",
]
