"""Writes each distinct call of a script as a program, for `--check` and `--out`."""

import itertools
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from strain.checking.recorder import Recorder, Untraceable, dtype_name
from strain.tracing import events
from strain.tracing.call_rules import RULES
from strain.tracing.history import can_read
from strain.tracing.indices import lookups
from strain.tracing.ops import Op
from strain.tracing.recording import tensors_in
from strain.tracing.sites import Site

_MOST_CALLS = 5000
_MOST_VARIANTS = 4
"""Of one op on the same tensors, such as `select` with each index in turn."""
_MOST_VALUES = 1 << 19
"""As text, more would not fit in a program."""
_ALIGNMENT = 16
_MOST_THREADS = 64
# These compute nothing, or nothing that one run could be compared with.
_IDLE = frozenset(
    """detach alias lift_fresh set resize item _local_scalar_dense _unsafe_view _reshape_alias
    _record_function_enter _record_function_enter_new _record_function_exit""".split()
)


def _layout(tensor: Any) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.device, tensor.requires_grad


def _settings(given: Any) -> Any:
    """A number that changes from step to step, as a learning rate does, makes no new call."""
    if isinstance(given, list | tuple):
        return tuple(map(_settings, given))
    return None if isinstance(given, torch.Tensor | float) else str(given)


def _values(tensor: Any) -> str:
    values = tensor.flatten().tolist()
    if tensor.dtype.is_floating_point and tensor.dtype != torch.float64:
        # Nine digits tell any two such numbers apart. A zero needs its point to keep its sign.
        return ",".join(f"{each:.9g}" if each else repr(each) for each in values)
    return ",".join(map(str, values))


def _declared(tensor: Any) -> str:
    dtype = dtype_name(str(tensor.dtype).removeprefix("torch."))
    return f"tensor dtype={dtype} shape=[{','.join(map(str, tensor.shape))}]"


class _Operand:
    """A tensor as it was before the call."""

    def __init__(self, name: str, tensor: Any, with_data: bool, limit: int | None) -> None:
        self.name = name
        self.needs_gradient = tensor.requires_grad and torch.is_grad_enabled()
        self.head = f"{name} = {_declared(tensor)} strides=[{','.join(map(str, tensor.stride()))}]"
        if offset := tensor.storage_offset() % _ALIGNMENT:
            self.head += f" offset={offset}"
        self.data = f"values=[{_values(tensor)}]" if with_data else ""
        if limit is not None:
            fill = f"ints high={max(limit, 1)}"
        elif not tensor.dtype.is_floating_point:
            fill = "ints"
        else:
            # So that a logarithm or a root still has something to compute.
            fill = "positive" if tensor.element_size() > 1 and (tensor >= 0).all() else "normal"
        self.fill = f"fill={fill} seed={name[1:]}"


class _Lines(Recorder):
    def __init__(self) -> None:
        self.calls: list[list[Any]] = []

    def fresh(self) -> str:
        return f"y{len(self.calls) or ''}"

    def add(self, results: Sequence[str], op: str, *operands: str, **attributes: Any) -> None:
        self.calls.append([list(results), op, list(operands), attributes])


class _Call:
    def __init__(self, op: Op, given: dict[str, Any], with_data: bool) -> None:
        self._lines = _Lines()
        self.lines: Recorder = self._lines
        self._op, self._given = op, given
        self._operands: dict[int, _Operand] = {}
        limits = {id(each.index): each.size for each in lookups(op.name, given)}
        for tensor in tensors_in(list(given.values())):
            if id(tensor) not in self._operands:
                name = f"x{len(self._operands) + 1}"
                self._operands[id(tensor)] = _Operand(
                    name, tensor, with_data, limits.get(id(tensor))
                )

    def name(self, value: Any, dtype: Any = None) -> str:
        if id(value) not in self._operands:
            raise Untraceable("has a number where a program needs a tensor")
        return self._operands[id(value)].name

    def depends(self, tensor: Any) -> bool:
        return True

    def _line(self) -> str:
        """In the form in which the script called it."""
        if len(self._lines.calls) != 1:
            raise Untraceable("is no single line")
        results, op, operands, attributes = self._lines.calls[0]
        outs = [each.name for each in self._op.overload._schema.arguments if each.is_out]
        if len(outs) > 1:
            raise Untraceable("has several destinations")
        if outs:
            results, attributes = [], {**attributes, "out": self.name(self._given[outs[0]])}
        elif self._op.title != self._op.name:
            results, op = [], f"{op}_"
        return Recorder.line(results, op, operands, attributes)

    def programs(self, site: Site, result: Any, is_real: bool) -> list[str]:
        """The call, and then the same with its gradients if the script wants those."""
        line = self._line()
        used = [
            each for each in self._operands.values() if each.name in line.replace("=", " ").split()
        ]
        head = ["strain 1", f"# from: {' '.join(str(site).split())}"]
        if torch.get_num_threads() > 1:
            head.append(f"set_num_threads n={min(torch.get_num_threads(), _MOST_THREADS)}")
        tensors = {each: f"{each.head} {each.data if is_real else each.fill}" for each in used}
        programs = [[*head, *tensors.values(), line]]
        leaves = [each for each in used if each.needs_gradient]
        first = tensors_in(result)[0]
        if leaves and line.startswith("y") and first.is_floating_point() and not self._op.is_view:
            marked = [
                text + " requires_grad=true" * (each in leaves) for each, text in tensors.items()
            ]
            backward = [f"c = {_declared(first)} fill=normal", "backward y c"]
            gradients = [f"g{each.name[1:]} = grad {each.name}" for each in leaves]
            programs.append([*head, *marked, line, *backward, *gradients])
        return ["\n".join(lines) + "\n" for lines in programs]


class Calls:
    def __init__(self, data_seconds: float) -> None:
        """The script's data is copied until that much time has gone into it."""
        self._seconds = data_seconds
        self._seen: set[Any] = set()
        self._variants: Counter[Any] = Counter()
        self._numbers = itertools.count()

    def see(self, op: Op, args: Any, kwargs: Any, site: Site) -> Callable[[Any], None] | None:
        """Before the op runs. Gives what is to be called with its result."""
        given = [*args, *kwargs.values()]
        tensors = tensors_in(given)
        kind = (id(op.overload), tuple(map(_layout, tensors)), torch.is_grad_enabled())
        call = (kind, _settings(given))
        if (
            call in self._seen
            or self._variants[kind] >= _MOST_VARIANTS
            or len(self._seen) > _MOST_CALLS
        ):
            return None
        is_random = torch.Tag.nondeterministic_seeded in op.overload.tags
        if not tensors or op.name in _IDLE or op.takes_no_values or not all(map(can_read, tensors)):
            return None
        overload = op.overload._schema.overload_name or "default"
        rule = RULES.get(f"{op.name}.{overload}") or RULES.get(op.name)
        if is_random and rule is None:
            return None
        self._seen.add(call)
        self._variants[kind] += 1
        if len(self._seen) > _MOST_CALLS:
            events.tell(most_calls=_MOST_CALLS)
            return None
        if rule is None or not op.overload._schema.name.startswith("aten::"):
            events.tell(lacking=op.title)
            return None

        start = time.monotonic()
        size = sum(each.numel() for each in tensors)
        is_real = self._seconds > 0 and size <= _MOST_VALUES
        named = op.named(args, kwargs)
        try:
            described = _Call(op, named, is_real)
        except Untraceable:
            events.tell(lacking=op.title)
            return None
        self._seconds -= time.monotonic() - start
        shapes = [each.shape for each in tensors]

        def write(result: Any) -> None:
            try:
                if shapes != [each.shape for each in tensors]:
                    raise Untraceable("changes the shape of an operand")
                rule(described, named, result)
                plain = described.programs(site, result, False)
                real = described.programs(site, result, True) if is_real else []
            except Untraceable:
                return events.tell(lacking=op.title)
            for at, (text, with_data) in enumerate(itertools.zip_longest(plain, real)):
                path = events.FOLDER / f"{os.getpid()}-{next(self._numbers)}"
                if with_data:
                    path.write_text(with_data, encoding="utf-8")
                work = size + math.prod(tensors_in(result)[0].shape)
                told = {"op": op.title, "place": str(site), "is_gradient": at > 0, "elements": work}
                told |= {"program": text, "with_data": str(path) if with_data else ""}
                events.tell(call=told | {"is_on_cuda": any(each.is_cuda for each in tensors)})

        return write
