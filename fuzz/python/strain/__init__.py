"""Strain's Python side: the classes with which an engine in Python is described.

docs/python.md is the manual. The programs, and the oracle that judges them, are in C++.
"""

from strain.call import Call, Operand, Row, Unsupported
from strain.compiler import Compiler, Mode
from strain.engine import Engine, Failure, Layout, Placed, Promise

__all__ = [
    "Call",
    "Compiler",
    "Engine",
    "Failure",
    "Layout",
    "Mode",
    "Operand",
    "Placed",
    "Promise",
    "Row",
    "Unsupported",
]
