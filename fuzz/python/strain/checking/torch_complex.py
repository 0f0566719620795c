"""Traces complex tensors, as rotary embeddings use them, by their two real parts."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from strain.checking.recorder import Untraceable

_MOVES = "view _unsafe_view unsqueeze squeeze expand slice select transpose permute clone alias"
Parts = tuple[Any, Any]


class Complexes:
    MAKERS = ("view_as_complex", "polar", "complex")

    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer
        self._parts: dict[int, tuple[Parts, Any]] = {}

    def _parts_of(self, value: Any) -> Parts:
        if id(value) in self._parts:
            return self._parts[id(value)][0]
        if isinstance(value, torch.Tensor) and value.is_complex():
            return value.real.clone(), value.imag.clone()
        return (value.real, value.imag) if isinstance(value, complex) else (value, 0)

    def run(self, func: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        real, imaginary = self._parts_of(args[0])
        other = self._parts_of(args[1]) if name == "mul" else (0, 0)
        with self._tracer:
            if name == "view_as_real":
                return torch.stack([real, imaginary], -1)
            if name == "view_as_complex":
                parts = real.select(-1, 0), real.select(-1, 1)
            elif name == "polar":
                parts = real * args[1].cos(), real * args[1].sin()
            elif name == "complex":
                parts = tuple(torch.broadcast_tensors(*args))
            elif name == "mul":
                parts = (
                    real * other[0] - imaginary * other[1],
                    real * other[1] + imaginary * other[0],
                )
            elif name in _MOVES.split() or name == "detach":
                parts = func(real.contiguous(), *args[1:]), func(imaginary.contiguous(), *args[1:])
            else:
                raise Untraceable(f"calls {func} on complex numbers")
        result = func(*args, **kwargs)
        self._parts[id(result)] = (parts, result)
        return result
