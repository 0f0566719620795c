"""Ties the tracer to the interpreter and to PyTorch. No hook changes what the script computes."""

import atexit
import contextlib
import functools
import multiprocessing.process
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.multiprocessing.reductions import reduce_tensor
from torch.utils._python_dispatch import _pop_mode, _push_mode

from strain.tracing import transfer
from strain.tracing.sites import drop_own_frames, site_of
from strain.tracing.tracer import CARRIED, Tracer
from strain.tracing.versions import (
    CAN_COMPILE_UNDER_A_MODE,
    hide_from_dynamo,
    is_compiling,
    unobserved,
)


def _safely(work: Callable[..., Any], *given: Any) -> Any:
    """Runs a part of the tracer. Its failure is the command's, and not the script's."""
    if _tracer.recorder.is_broken:
        return None
    try:
        with unobserved():
            return work(*given)
    except Exception:
        _tracer.recorder.give_up()
        return None


class _Engine(torch._C._ImperativeEngine):  # type: ignore[misc]
    def run_backward(self, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        keeps_graph, wanted = (args[1], args[3]) if len(args) > 3 else (True, ())
        site = site_of(sys._getframe(1))
        backward = _safely(_tracer.before_backward, site, tensors, keeps_graph)
        if backward is None:
            return super().run_backward(tensors, *args, **kwargs)
        try:
            result = super().run_backward(tensors, *args, **kwargs)
        except Exception as error:
            _safely(_tracer.backward_failed, backward, tensors, wanted, error)
            drop_own_frames(error)
            raise
        finally:
            _tracer.leave_backward(backward)
        _safely(_tracer.after_backward, backward, tensors, result)
        return result


_tracer = Tracer(_Engine.run_backward.__code__)


def _replace(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The function takes the place of the method, and gets that as its first argument."""

    def replace(function: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(original, *args, **kwargs)
            except BaseException as error:
                drop_own_frames(error)
                raise

        setattr(owner, name, method)

    return replace


def _enter_thread() -> None:
    # The mode's own `__enter__` would also set flags that make torch.compile run eagerly.
    _push_mode(_tracer.recorder)


def _is_on_top() -> bool:
    depth = torch._C._len_torch_dispatch_stack()
    return bool(depth) and torch._C._get_dispatch_stack_at(depth - 1) is _tracer.recorder


def _leave_thread() -> None:
    if _is_on_top():
        _pop_mode()


@contextlib.contextmanager
def _unrecorded() -> Iterator[None]:
    was_on_top = _is_on_top()
    _leave_thread()
    try:
        yield
    finally:
        if was_on_top:
            _enter_thread()


def _follow_threads() -> None:
    @_replace(threading.Thread, "_bootstrap_inner")
    def _(run: Any, thread: Any) -> None:
        report = thread._invoke_excepthook

        def report_both(thread: Any) -> None:
            error = sys.exception()
            report(thread)
            _safely(_tracer.tell_error, error)

        thread._invoke_excepthook = report_both
        _enter_thread()
        try:
            run(thread)
        finally:
            _leave_thread()


def _receive(tensor: Any, packed: Any) -> None:
    _safely(transfer.unpack, _tracer.history, tensor, packed)


def _send(tensor: Any) -> Any:
    values = _safely(_tracer.recorder.values_of, tensor)
    packed = _safely(transfer.pack, values[0]) if values else None
    reduced = reduce_tensor(tensor)
    return (*reduced, packed, None, None, _receive) if packed else reduced


def _follow_processes() -> None:
    # See startup/sitecustomize.py, which renames the modules.
    _receive.__module__ = f"_{__name__}"
    ForkingPickler.register(torch.Tensor, _send)

    @_replace(multiprocessing.process.BaseProcess, "_bootstrap")
    def _(bootstrap: Any, process: Any, *args: Any, **kwargs: Any) -> Any:
        @_replace(process, "run")
        def _(run: Any) -> None:
            try:
                run()
            except Exception as error:
                _safely(_tracer.tell_error, error)
                raise
            finally:
                _safely(_tracer.tell_suspect)

        return bootstrap(process, *args, **kwargs)

    @_replace(ExceptionWrapper, "__init__")
    def _(init: Any, wrapper: Any, *args: Any, **kwargs: Any) -> None:
        init(wrapper, *args, **kwargs)
        if isinstance(error := sys.exception(), Exception):
            setattr(wrapper, CARRIED, _safely(_tracer.finding_for, error))

    @_replace(ExceptionWrapper, "reraise")
    def _(reraise: Any, wrapper: Any) -> None:
        try:
            reraise(wrapper)
        except Exception as error:
            setattr(error, CARRIED, getattr(wrapper, CARRIED, None))
            raise


def _follow_scripts() -> None:
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):

        @_replace(kind, "__call__")
        def _(call: Any, /, *args: Any, **kwargs: Any) -> Any:
            thread = _tracer.recorder.thread
            thread.scripts += 1
            try:
                return call(*args, **kwargs)
            except RuntimeError as error:
                # TorchScript loses the message of an error that has come through a mode.
                refusals = _tracer.recorder.refusals
                if str(error).rstrip().endswith("RuntimeError:") and refusals:
                    error.args = (f"{str(error).rstrip()} {refusals[-1].message}\n",)
                raise
            finally:
                thread.scripts -= 1

    # It compares the constants of two graphs, which a mode would be given as plain numbers.
    @_replace(torch.jit._trace, "_check_trace")
    def _(check: Any, *args: Any, **kwargs: Any) -> None:
        with _unrecorded():
            check(*args, **kwargs)


def _as_one_write(step: Callable[..., Any]) -> Callable[..., Any]:
    """Half the ops of a training step are the optimizer's, and they tell nothing.

    A step with a closure runs the model too, so that one is recorded in full.
    """

    @functools.wraps(step)
    def chosen(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or any(args) or any(kwargs.values()) or not _is_on_top():
            return step(optimizer, *args, **kwargs)
        weights = _safely(_tracer.before_update, optimizer)
        with _unrecorded():
            result = step(optimizer, *args, **kwargs)
        _safely(_tracer.after_update, weights or [])
        return result

    return chosen


def _follow_training(is_every_call_wanted: bool) -> None:
    torch.autograd.Variable._execution_engine = _Engine()
    for kind in () if is_every_call_wanted else vars(torch.optim).values():
        if isinstance(kind, type) and kind is not torch.optim.Optimizer and "step" in vars(kind):
            optimizer: Any = kind
            optimizer.step = _as_one_write(optimizer.step)

    scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)

    @_replace(scaler, "scale")
    def _(scale: Any, scaler: Any, outputs: Any) -> Any:
        _tracer.watch.scales_loss = scaler.is_enabled()
        return scale(scaler, outputs)


def _follow_handlers() -> None:
    """For a script or a test runner that catches an error, and then fails."""

    @_replace(sys, "exit")
    def _(leave: Any, status: Any = None) -> None:
        if status:
            _safely(_tracer.tell_error, sys.exception(), "failure")
        leave(status)

    for name in ("print_exception", "format_exception"):

        @_replace(traceback, name)
        def _(show: Any, *args: Any, **kwargs: Any) -> Any:
            errors = (each for each in args if isinstance(each, BaseException))
            _safely(_tracer.see_printed, next(errors, None))
            return show(*args, **kwargs)

    if caught := getattr(sys.modules.get("pytest"), "ExceptionInfo", None):

        @_replace(caught, "getrepr")
        def _(show: Any, info: Any, *args: Any, **kwargs: Any) -> Any:
            _safely(_tracer.tell_error, info.value, "failure")
            return show(info, *args, **kwargs)


def _at_exit() -> None:
    # Python leaves an uncaught exception here, whichever hook has printed it.
    _safely(_tracer.tell_error, getattr(sys, "last_value", None), "failure")
    _safely(_tracer.tell_suspect)
    _leave_thread()


def install() -> None:
    # With `--check` or `--out`, the seconds that may go into copying the script's data.
    wanted = os.environ["STRAIN_TRACE_CALLS"]
    if wanted:
        from strain.tracing.calls import Calls

        _tracer.recorder.on_call = Calls(float(wanted)).see
    for function in (_Engine.run_backward, _safely, _is_on_top, _enter_thread, _leave_thread):
        hide_from_dynamo(function.__code__)
    _follow_threads()
    _follow_processes()
    _follow_scripts()
    _follow_handlers()
    _follow_training(bool(wanted))
    atexit.register(_at_exit)
    if CAN_COMPILE_UNDER_A_MODE:
        _enter_thread()
    else:
        _tracer.recorder.__enter__()
