"""The dispatch mode, which sees each op and writes it into the history."""

import dis
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from strain.tracing import events, ops
from strain.tracing.history import (
    INTEGERS,
    History,
    Step,
    Value,
    can_read,
    flaw_of,
    is_foreign,
    is_plain,
    span_of,
)
from strain.tracing.indices import INDEXING, BadIndex, bad_index
from strain.tracing.ops import Op
from strain.tracing.sites import (
    IN_BACKWARD,
    NOWHERE,
    Owner,
    Site,
    drop_own_frames,
    owners,
    site_of,
    users_stack,
)
from strain.tracing.versions import (
    hide_from_dynamo,
    is_forward_mode_on,
    nodes_made,
    running_node,
    script_line,
)

_Tensor = torch.Tensor
_STRIDED = torch.strided
_FEW = 64
_LOAD_ATTR = dis.opmap["LOAD_ATTR"]
_IN_FUNCTION = {"function": True}
_is_grad_enabled = torch.is_grad_enabled


class Refusal(NamedTuple):
    """An op that raised."""

    step: Step
    message: str
    bad_index: BadIndex | None


class _Thread(threading.local):
    site = NOWHERE
    call = 0
    item: Step | None = None
    """The latest step that took a number out of a tensor."""
    scripts = 0
    """How many calls into TorchScript the thread is inside."""


def _are_plain(values: Sequence[Any], places: Sequence[int] | None = None) -> bool:
    """Those at `places`, which spares a look at each number of a shape."""
    for at in range(len(values)) if places is None else places:
        each = values[at] if at < len(values) else None
        if isinstance(each, _Tensor):
            if each.layout is not _STRIDED or each.is_nested:
                return False
        elif type(each) is list and not _are_plain(each):
            return False
    return True


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, backward: CodeType) -> None:
        """`backward` is the code that calls the autograd engine."""
        super().__init__()
        self.history = History()
        self.thread = _Thread()
        self.refusals: deque[Refusal] = deque(maxlen=8)
        self.has_run = False
        self.is_broken = False
        # An op of backward is recorded only once some result in that backward is not finite.
        self.has_flawed_gradient = False
        self.forward_site: Callable[[Any], Site] = lambda _: NOWHERE
        self.on_device_fault: Callable[[Step, BadIndex | None, str], None] = lambda *_: None
        self.on_flawed_operand: Callable[[Step], None] = lambda _: None
        self.on_call: Callable[[Op, Any, Any, Site], Callable[[Any], None] | None] | None = None
        self._backward = backward
        hide_from_dynamo(self.__torch_dispatch__.__code__)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """True would import Dynamo, which takes seconds."""
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """False would make torch.compile run its function eagerly."""
        return True

    def values_of(self, tensors: Any) -> list[Value]:
        return [self.history.value_of(each) for each in tensors_in(tensors) if is_plain(each)]

    def give_up(self) -> None:
        """For an exception of the tracer's own. The script goes on, and the command fails."""
        self.is_broken = True
        events.tell(error="the tracer failed:\n" + traceback.format_exc())

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        op = ops.known.get(id(func)) or self._learn(func)
        kwargs = kwargs or {}
        if op is None or op.run is None:
            return func(*args, **kwargs)
        step = site = after = None
        frame = sys._getframe().f_back
        if not self.is_broken and (not types or _is_data(op, args, frame)):
            try:
                is_engines = frame is None or frame.f_code is self._backward
                site = IN_BACKWARD if is_engines else site_of(frame, self._backward)
                if site is not IN_BACKWARD or self.has_flawed_gradient or _is_grad_enabled():
                    step = self._begin(op, args, kwargs, site, frame)
                    if self.on_call and step and site is not IN_BACKWARD:
                        after = self.on_call(op, args, kwargs, step.site)
            except Exception:
                self.give_up()
        try:
            result = op.run(args, kwargs)
        except Exception as error:
            if "Unable to cast" in str(error) and args and isinstance(args[0], int | float):
                # A constant of TorchScript's reaches a mode as a number, which few ops take back.
                dtype = torch.float64 if isinstance(args[0], float) else None
                return op.run((torch.tensor(args[0], dtype=dtype), *args[1:]), kwargs)
            if step is not None:
                self._refuse(step, args, kwargs, error)
            drop_own_frames(error)
            raise
        try:
            if step is not None:
                self._end(step, args, kwargs, result)
                if after is not None:
                    after(result)
            elif site is IN_BACKWARD and op.is_checked:
                self._check_gradient(op, args, kwargs, result)
        except Exception as error:
            if "CUDA error" not in str(error):
                self.give_up()
                return result
            # Reading the result has waited for the op. The script meets the error at its next one.
            self.is_broken = True
            step = step or Step(op, self.forward_site(running_node()), 0, [])
            self.on_device_fault(step, None, str(error))
        return result

    def _learn(self, func: Any) -> Op | None:
        if not self.has_run:
            self.has_run = True
            events.tell(python=sys.executable)
        return ops.learn(func)

    def _begin(
        self, op: Op, args: Sequence[Any], kwargs: Any, site: Site, frame: FrameType | None
    ) -> Step | None:
        if not _are_plain(args, op.tensors) or (kwargs and not _are_plain([*kwargs.values()])):
            return None
        thread = self.thread
        note: dict[str, Any] | None = None
        if site is IN_BACKWARD:
            node = running_node()
            site, note = self.forward_site(node), {"node": node.name() if node else "backward"}
        elif thread.scripts:
            file, line = script_line() or ("", 0)
            if line > 0 and owners[file] is not Owner.RUNTIME:
                site = Site(file, line)
            elif op.name == "detach":
                # TorchScript runs a part that it differentiates itself on detached operands.
                op = op._replace(name="alias", title="alias")
        inputs: list[Value] = []
        value_of = self.history.value_of
        is_tracked = False
        given = list(args)
        if op.name == "lift_fresh":
            # Its operand is its result, and has no past.
            given = []
        for at in op.tensors:
            if at >= len(given):
                break
            each = given[at]
            if isinstance(each, _Tensor):
                given[at] = value = value_of(each)
                inputs.append(value)
                is_tracked = is_tracked or each.requires_grad
            elif each is not None:
                given[at] = self._described(each, inputs)
                is_tracked = is_tracked or any(one.requires_grad for one in tensors_in(each))
        named = kwargs and {key: self._described(each, inputs) for key, each in kwargs.items()}
        if (
            op.name == "select"
            and thread.item
            and thread.item.call == thread.call
            and site == thread.site
        ):
            # A tensor of one element that is used as a subscript has become a number.
            inputs += thread.item.inputs
        step = Step(op, site, thread.call if site == thread.site else 0, inputs)
        thread.site, thread.call = site, step.call
        step.args, step.kwargs, step.node, step.note = given, named or None, nodes_made(), note
        if is_tracked:
            step.is_tracked = True
            if not _is_grad_enabled() and not op.written and not note:
                step.is_hidden = not _is_in_function()
                step.note = {"stack": users_stack(frame)} if step.is_hidden else _IN_FUNCTION
        elif thread.scripts:
            step.is_tracked = any(each.step.is_tracked and not each.cuts_graph for each in inputs)
        if op.written:
            targets = tensors_in(self._targets(op, args, kwargs))
            step.note = {"versions": [version_of(each) for each in targets], **(note or {})}
        if op.name in INDEXING and inputs and inputs[0].device.type == "cuda":
            # The device would report it later, when no tensor can be read any more.
            if can_read(tensors_in(args)[0]) and (bad := bad_index(step, op.named(args, kwargs))):
                self.is_broken = True
                self.on_device_fault(step, bad, "")
                return None
        return step

    def _described(self, argument: Any, inputs: list[Value]) -> Any:
        if isinstance(argument, _Tensor):
            inputs.append(self.history.value_of(argument))
            return inputs[-1]
        if isinstance(argument, list | tuple):
            return [self._described(each, inputs) for each in argument]
        return None if torch.is_storage(argument) else argument

    @staticmethod
    def _targets(op: Op, args: Sequence[Any], kwargs: Any) -> list[Any]:
        named = kwargs or {}
        return [args[at] if at < len(args) else named.get(op.names[at]) for at in op.written]

    def _refuse(self, step: Step, args: Sequence[Any], kwargs: Any, error: Exception) -> None:
        try:
            index = None
            if step.op.name in INDEXING and step.inputs[0].device.type == "cpu":
                index = bad_index(step, step.op.named(args, kwargs))
            self.refusals.append(Refusal(step, str(error), index))
        except Exception:
            self.give_up()

    def _end(self, step: Step, args: Sequence[Any], kwargs: Any, result: Any) -> None:
        op, history = step.op, self.history
        has_flaw = is_unread = False
        for each in step.inputs:
            if each.flaw:
                has_flaw = True
            elif each.is_unread:
                is_unread = True
        targets: Sequence[Any] = ()
        if op.written:
            targets = tensors_in(self._targets(op, args, kwargs))
            before = _values_in(self._targets(op, step.args or (), step.kwargs))
            for tensor, old in zip(targets, before, strict=True):
                self._measure(
                    history.add_write(step, tensor, old), tensor, has_flaw, is_unread, args
                )
        for tensor in (result,) if isinstance(result, _Tensor) else tensors_in(result):
            if tensor.layout is not _STRIDED or tensor.is_nested:
                continue
            if not targets or not any(tensor is each for each in targets):
                self._measure(history.add(step, tensor), tensor, has_flaw, is_unread, args)
        if op.name == "_local_scalar_dense":
            step.note = {"numbers": [result]}
            self.thread.item = step
            history.remember(Value(step, (), (), None, None, 0))
        elif op.name == "lift_fresh" and result.numel() <= _FEW and not is_foreign(result):
            step.note = {"numbers": result.flatten().tolist() if can_read(result) else []}
        if has_flaw:
            self.on_flawed_operand(step)

    def _measure(
        self, value: Value, tensor: Any, has_flaw: bool, is_unread: bool, args: Sequence[Any]
    ) -> None:
        step = value.step
        op = step.op
        if (is_unread and op.is_view) or (op.name in ops.ENTRIES and is_foreign(tensor)):
            value.is_unread = True
        elif value.dtype in INTEGERS:
            if op.is_view:
                value.span = step.inputs[0].span
            elif not op.is_blank:
                value.span = span_of(tensor)
        elif op.is_checked or ((has_flaw or is_unread) and not op.is_blank):
            value.flaw = flaw_of(tensor)
            if value.flaw:
                self.has_flawed_gradient = True
            if value.flaw and not has_flaw:
                self._find_unseen_flaws(step, tensor, args)

    def _find_unseen_flaws(self, step: Step, result: Any, args: Sequence[Any]) -> None:
        """The op is not to blame if an operand was never written, or was written by other code."""
        for tensor in tensors_in(args):
            if tensor is result or not is_plain(tensor) or not (flaw := flaw_of(tensor)):
                continue
            value = self.history.value_of(tensor)
            base = value
            while base.step.op.is_view and base.step.inputs:
                base = base.step.inputs[0]
            if base.step is not step:
                is_known = base.step.op.is_blank or base.step.op.name in ops.ENTRIES
                step.inputs.append(base if is_known else self.history.unseen(tensor))
                step.inputs[-1].flaw = flaw

    def _check_gradient(self, op: Op, args: Sequence[Any], kwargs: Any, result: Any) -> None:
        for tensor in (result,) if isinstance(result, _Tensor) else tensors_in(result):
            if tensor.layout is _STRIDED and not tensor.is_nested and flaw_of(tensor):
                break
        else:
            return
        self.has_flawed_gradient = True
        step = self._begin(op, args, kwargs, IN_BACKWARD, None)
        if step is not None:
            # The op has run by now, so a destination only seems to have had the flaw before.
            for value in _values_in(self._targets(op, step.args or (), step.kwargs)):
                if value.step.op is ops.UNSEEN:
                    value.flaw = 0
            self._end(step, args, kwargs, result)


def _is_data(op: Op, args: Sequence[Any], frame: FrameType | None) -> bool:
    """`.data` comes as a `detach` with types, and so does each copy that autograd saves."""
    if op.name != "detach" or frame is None or frame.f_code.co_code[frame.f_lasti] != _LOAD_ATTR:
        return False
    return is_plain(args[0])


def _is_in_function() -> bool:
    """An autograd.Function turns forward mode off too, which no_grad does not."""
    return not is_forward_mode_on() and not torch.is_inference_mode_enabled()


def version_of(tensor: Any) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def _all_of(kind: type, given: Any) -> list[Any]:
    if isinstance(given, kind):
        return [given]
    if isinstance(given, list | tuple):
        return [one for each in given for one in _all_of(kind, each)]
    return []


def tensors_in(given: Any) -> list[Any]:
    return _all_of(_Tensor, given)


def _values_in(given: Any) -> list[Value]:
    return _all_of(Value, given)
