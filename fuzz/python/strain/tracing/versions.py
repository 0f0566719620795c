"""The private parts of PyTorch that the tracer uses, where its releases differ."""

import contextlib
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

_Base = torch.Tensor.__base__
storage_of: Callable[[Any], Any] = getattr(_Base, "untyped_storage", None) or _Base._storage
is_resizable: Callable[[Any], bool] = getattr(torch.UntypedStorage, "resizable", lambda _: False)
is_forward_mode_on: Callable[[], bool] = getattr(torch._C, "_is_fwd_grad_enabled", lambda: True)

# Before 2.1 there are none of these, and an op of backward is known only by its name.
nodes_made: Callable[[], int] = getattr(torch._C._autograd, "_get_sequence_nr", int)
running_node: Callable[[], Any] = getattr(torch._C, "_current_autograd_node", lambda: None)


def number_of(node: Any) -> int:
    """What `nodes_made` gave while the op of this autograd node ran."""
    return int(node._sequence_nr()) + 1 if nodes_made is not int else 0


def script_line() -> tuple[str, int] | None:
    """The innermost line of TorchScript that this thread runs."""
    profiler = torch._C._profiler
    if not hasattr(profiler, "gather_traceback"):
        return None
    frames = profiler.symbolize_tracebacks([profiler.gather_traceback(False, True, False)])[0]
    return next(((each["filename"], each["line"]) for each in frames), None)


CAN_COMPILE_UNDER_A_MODE = hasattr(TorchDispatchMode, "ignore_compile_internals")


def hide_from_dynamo(code: CodeType) -> None:
    """So that torch.compile takes neither it nor what it calls for a part of the model."""
    if CAN_COMPILE_UNDER_A_MODE:
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_compiling", bool)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """For the tracer's own ops, which no mode, subclass or graph of the script's may see."""
    with torch._C.DisableTorchFunction(), no_dispatch(), torch.no_grad():
        yield
