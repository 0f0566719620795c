"""Which ops made each tensor. It holds no tensor, and forgets old steps."""

import itertools
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

import torch

from strain.tracing.ops import REREAD, UNSEEN, Op
from strain.tracing.sites import NOWHERE, Site
from strain.tracing.versions import is_resizable, storage_of

RECENT = 20_000
"""So many values keep their whole history."""
LIGHT = 64
"""An older value keeps it if it has no more steps than this, as a data set or a weight has."""
_MOST_VIEWS = 64
_FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
INTEGERS = frozenset({torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})
_serials = itertools.count(1)


class Flaw(IntEnum):
    NONE = 0
    INF = 1
    NAN = 2


class Step:
    """One op that ran."""

    __slots__ = (
        *("op", "site", "call", "serial", "inputs", "args", "kwargs"),
        *("weight", "node", "is_tracked", "is_hidden", "note"),
    )

    def __init__(self, op: Op, site: Site, call: int, inputs: list["Value"]) -> None:
        self.op = op
        self.site = site
        self.serial = next(_serials)
        # The ops of one call in the user's code share it.
        self.call = call or self.serial
        self.inputs = inputs
        # These have a Value in the place of each tensor.
        self.args: list[Any] | None = None
        self.kwargs: dict[str, Any] | None = None
        weight = 1
        for each in inputs:
            weight += each.step.weight
        self.weight: int = weight if weight <= LIGHT else LIGHT + 1
        # See versions.number_of.
        self.node = 0
        # Whether an operand required grad, and whether grad mode was off all the same.
        self.is_tracked = False
        self.is_hidden = False
        # The version before a write, the number that `item` gave, or the stack of a hidden step.
        self.note: dict[str, Any] | None = None

    @property
    def is_forgotten(self) -> bool:
        return self.weight > LIGHT and not self.inputs

    def given(self) -> dict[str, Any]:
        return {} if self.args is None else self.op.named(self.args, self.kwargs)

    def noted(self, key: str) -> Any:
        return (self.note or {}).get(key)


class Value:
    """A tensor, as one step left it."""

    __slots__ = (
        *("step", "shape", "strides", "dtype", "device", "memory"),
        *("flaw", "is_unread", "span", "first", "is_parameter"),
    )

    def __init__(
        self, step: Step, shape: Any, strides: Any, dtype: Any, device: Any, memory: int
    ) -> None:
        self.step = step
        self.shape: tuple[int, ...] = shape
        self.strides: tuple[int, ...] = strides
        self.dtype = dtype
        self.device = device
        # The views of one storage share it.
        self.memory = memory
        self.flaw = 0
        # See `is_foreign`. Whether such a tensor is finite shows in what is computed from it.
        self.is_unread = False
        # Integers lie within it. A view has that of its base.
        self.span: tuple[int, int] | None = None
        # After a write: the same tensor, as it was made.
        self.first: Value | None = None
        self.is_parameter = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def as_made(self) -> "Value":
        return self.first or self

    @property
    def cuts_graph(self) -> bool:
        """Whether its op took a tensor with a graph, and gave one without."""
        step = self.step
        if not step.is_tracked or step.op.written or step.op.name.endswith("_like"):
            return False
        is_discrete = not (self.dtype.is_floating_point or self.dtype.is_complex)
        return step.op.name == "detach" or step.is_hidden or is_discrete


def can_read(tensor: Any) -> bool:
    # Forward mode has tensors of zeros with no memory under them.
    if tensor._is_zerotensor():
        return False
    if tensor.is_cpu:
        return True
    return bool(tensor.is_cuda) and not torch.cuda.is_current_stream_capturing()


def flaw_of(tensor: Any) -> int:
    if tensor.dtype not in _FLOATS or not can_read(tensor) or math.isfinite(tensor.sum().item()):
        return 0
    return Flaw.NAN if tensor.isnan().any() else Flaw.INF if tensor.isinf().any() else 0


def span_of(tensor: Any) -> tuple[int, int] | None:
    if tensor.numel() == 0 or not can_read(tensor):
        return None
    least, most = tensor.aminmax()
    return least.item(), most.item()


def is_foreign(tensor: Any) -> bool:
    """Memory that PyTorch does not own may be a huge mapped file, or not there at all."""
    storage = storage_of(tensor)
    return storage.nbytes() == 0 or not (is_resizable(storage) or storage.is_shared())


def is_plain(tensor: Any) -> bool:
    """Whether it has a storage and strides of its own, and ops can read it."""
    if tensor.layout is not torch.strided or tensor.is_nested or not torch._C._has_storage(tensor):
        return False
    is_subclass = type(tensor) not in (torch.Tensor, torch.nn.Parameter)
    return not is_subclass or not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)


class _Memory:
    __slots__ = ("number", "views", "write")

    def __init__(self) -> None:
        self.number = next(_serials)
        # By the addresses of the tensors, the oldest first.
        self.views: dict[int, Value] = {}
        self.write: Value | None = None

    def thin_out(self) -> None:
        """Nothing tells when a view dies. Of those that one line has made alike, one will do."""
        views = list(self.views.items())
        kinds = {
            (value.step.site, value.shape, value.strides, value.flaw): (address, value)
            for address, value in views[1:]
        }
        self.views = dict(views[:1] + list(kinds.values())[-_MOST_VIEWS // 2 :])


class History:
    def __init__(self) -> None:
        self.recent: deque[Value] = deque()
        # By the address of the storage. A weak reference keeps that from being used again.
        self._memories: dict[int, _Memory] = {}
        self._sweep_at = 0
        self._sweeping = threading.Lock()

    def _memory_of(self, tensor: Any) -> _Memory:
        storage = storage_of(tensor)
        memory = self._memories.get(storage._cdata)
        if memory is None:
            if len(self._memories) > self._sweep_at:
                self._sweep()
            memory = self._memories[storage._weak_ref()] = _Memory()
        return memory

    def _sweep(self) -> None:
        if not self._sweeping.acquire(blocking=False):
            return
        try:
            for address in filter(torch.UntypedStorage._expired, list(self._memories)):
                del self._memories[address]
                torch.UntypedStorage._free_weak_ref(address)
            self._sweep_at = 2 * len(self._memories) + 256
        finally:
            self._sweeping.release()

    def remember(self, value: Value) -> None:
        recent = self.recent
        recent.append(value)
        if len(recent) > RECENT:
            old = recent.popleft().step
            if old.weight > LIGHT:
                old.inputs, old.args, old.kwargs = [], None, None

    def add(self, step: Step, tensor: Any) -> Value:
        """The tensor is a result of the step."""
        memory = self._memory_of(tensor)
        if len(memory.views) > _MOST_VIEWS:
            memory.thin_out()
        value = memory.views[tensor._cdata] = Value(
            step, tensor.shape, tensor.stride(), tensor.dtype, tensor.device, memory.number
        )
        self.remember(value)
        return value

    def add_write(self, step: Step, tensor: Any, before: Value) -> Value:
        value = self.add(step, tensor)
        value.is_parameter = before.is_parameter
        is_out = step.kwargs and before in step.kwargs.values()
        if not is_out and (before.shape, before.strides) == (value.shape, value.strides):
            value.first = before.as_made
        if before.shape == value.shape and before.memory == value.memory:
            self._memory_of(tensor).write = value
        return value

    def adopt(self, tensor: Any, value: Value) -> None:
        """The value has come from another process, with the tensor."""
        memory = self._memory_of(tensor)
        value.memory = memory.number
        memory.views[tensor._cdata] = value

    def value_of(self, tensor: Any) -> Value:
        memory = self._memory_of(tensor)
        value = memory.views.get(tensor._cdata)
        if value is None or value.shape != tensor.shape:
            value = self._meet(tensor, memory)
        write = memory.write
        if write is None or write.step.serial <= value.step.serial:
            return value
        again = self.add(Step(REREAD, write.step.site, write.step.call, [write, value]), tensor)
        again.first, again.is_parameter = value.as_made, value.is_parameter
        again.is_unread = value.is_unread
        again.flaw = flaw_of(tensor) if write.flaw or value.flaw else 0
        if write.span:
            both = (*write.span, *(value.span or ()))
            again.span = (min(both), max(both))
        return again

    def _meet(self, tensor: Any, memory: _Memory) -> Value:
        """PyTorch makes some handles with no op: a Parameter, a subclass, a saved tensor."""
        layout = (tensor.shape, tensor.stride(), tensor.dtype)
        views = list(memory.views.values())
        same = (each for each in views if (each.shape, each.strides, each.dtype) == layout)
        value = next(same, None) or self.unseen(tensor)
        memory.views[tensor._cdata] = value
        if isinstance(tensor, torch.nn.Parameter):
            value.is_parameter = value.as_made.is_parameter = True
        return value

    def unseen(self, tensor: Any) -> Value:
        value = self.add(Step(UNSEEN, NOWHERE, 0, []), tensor)
        value.is_unread = is_foreign(tensor)
        if not value.is_unread:
            value.flaw = flaw_of(tensor)
            value.span = span_of(tensor) if tensor.dtype in INTEGERS else None
        return value

    @staticmethod
    def clock() -> int:
        """The serial number that a step would have now."""
        return next(_serials)

    def latest_first(self) -> list[Value]:
        return list(self.recent)[::-1]


def ancestry(
    values: list[Value], passes: Callable[[Value], bool] = lambda _: True
) -> Iterator[Value]:
    """The values and what they were made of, depth first, through those that `passes` accepts."""
    seen: set[int] = set()
    pending = values[::-1]
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            if passes(value):
                pending += value.step.inputs[::-1]


def way_between(earlier: Value, later: list[Value]) -> list[Value]:
    """The shortest line of descent from `earlier` to one of `later`, with both ends."""
    children: dict[int, Value | None] = {id(each): None for each in later}
    pending = deque(later)
    while pending and id(earlier) not in children:
        value = pending.popleft()
        for parent in (*value.step.inputs, value.as_made):
            if id(parent) not in children:
                children[id(parent)] = value
                pending.append(parent)
    way = [earlier]
    while (child := children.get(id(way[-1]))) is not None:
        way.append(child)
    return way
