"""Operands of different dtypes or on different devices: the line that made the odd one."""

import re
from collections.abc import Callable
from typing import Any

import torch

from strain.tracing.diagnosis import Diagnosis, describe
from strain.tracing.failure import Failure
from strain.tracing.history import Value, way_between

_WORDS = {
    torch.float64: "double",
    torch.float32: "float",
    torch.float16: "half",
    torch.bfloat16: "bfloat16",
    torch.int64: "long",
    torch.int32: "int",
    torch.int16: "short",
    torch.int8: "char",
    torch.uint8: "byte",
    torch.bool: "bool",
}
_DTYPE = re.compile(r"dtype|scalar types?|[Ii]nput type|not implemented for '|result type")
_DEVICE = re.compile(r"same device|two devices|[Ee]xpected device|is not on the expected device")


def _maker(value: Value, trait: Callable[[Value], Any]) -> Value:
    def parents() -> list[Value]:
        return [each for each in value.step.inputs if trait(each) == trait(value)]

    value = value.as_made
    while parents():
        value = min(parents(), key=lambda each: each.is_parameter).as_made
    return value


def _odd_dtype(failure: Failure) -> list[Value]:
    """The operands whose dtypes the message names. The likeliest to be wrong comes first."""
    text = failure.message.lower()

    def place(value: Value) -> int:
        names = f"{_WORDS.get(value.dtype, '-')}|{str(value.dtype).removeprefix('torch.')}"
        found = re.search(rf"\b({names})(tensor)?\b", text)
        return found.start() if found else -1

    named = [each for each in failure.operands if place(each) >= 0]
    weights = {each.dtype for each in named if _maker(each, lambda one: one.dtype).is_parameter}
    told = re.search(r"(?:but found|but got|found dtype|for ')", text)
    return sorted(
        named,
        key=lambda each: (
            each.dtype in weights,
            each.dtype != torch.float64,
            told is None or place(each) < told.start(),
            each.dtype == torch.float32,
        ),
    )


def diagnose(failure: Failure) -> Diagnosis | None:
    trait: Callable[[Value], Any]
    if _DEVICE.search(failure.message) or "torch.cuda." in failure.message:
        kind, trait = "device", lambda value: value.device
        odd = sorted(failure.operands, key=lambda each: (each.device.type != "cpu", not each.rank))
        odd = odd if len({each.device for each in odd}) > 1 else []
    elif _DTYPE.search(failure.message):
        kind, trait, odd = "dtype", lambda value: value.dtype, _odd_dtype(failure)
    else:
        return None
    if not odd:
        return None
    maker = _maker(odd[0], trait)
    rivals = [_maker(each, trait) for each in odd if trait(each) != trait(maker)][:1]
    return Diagnosis(
        kind,
        f"an operand has the wrong {kind}",
        maker.step.site,
        f"this made {describe(maker)}",
        f"give it the right {kind} here, or convert it with .to()",
        way_between(maker, [odd[0]]),
        [(each.step.site, f"this made {describe(each)}") for each in rivals],
    )
