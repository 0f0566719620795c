"""From an exception to the line that failed and the tensors that it had."""

import ast
import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from types import FrameType
from typing import Any

import torch

from strain.tracing import source
from strain.tracing.history import History, Step, Value
from strain.tracing.recording import Recorder, Refusal, tensors_in
from strain.tracing.sites import NOWHERE, Owner, Site, owners

_SCRIPT_FRAME = re.compile(r'^  File "(.+)", line (\d+), in ', re.MULTILINE)
_SCRIPT_ERROR = "failed in the TorchScript interpreter"
_MOST_RECENT = 200


@dataclass
class Failure:
    history: History
    message: str
    """With the exception's type, and without a traceback of TorchScript."""
    site: Site
    refusal: Refusal | None
    """None if PyTorch raised before it came to an op, or if the script did."""
    operands: list[Value]
    """The likeliest come first."""
    names: dict[str, Any]
    """The variables that the line could see."""

    @property
    def step(self) -> Step | None:
        return self.refusal.step if self.refusal else None


def _names_in(frame: FrameType) -> dict[str, Any]:
    return {**frame.f_globals, **frame.f_locals}


def _span(frame: FrameType, offset: int) -> tuple[Any, ...]:
    first, last, start, end = next(islice(frame.f_code.co_positions(), offset // 2, None))
    return first, start, last, end


def _named_tensors(frame: FrameType, site: Site) -> Iterator[Any]:
    """Those of the expression that raised, and then those of the rest of its statement."""
    names = _names_in(frame)
    nodes = list(source.in_order(source.expressions_at(site)))
    keys = ("lineno", "col_offset", "end_lineno", "end_col_offset")
    span = _span(frame, site.offset)
    raising = [node for node in nodes if tuple(getattr(node, key, 0) for key in keys) == span]
    for node in (*source.in_order(raising), *nodes):
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            yield from tensors_in(source.look_up(node, names))


def _arguments(frame: FrameType) -> list[Any]:
    code = frame.f_code
    given = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
    modules = [each for each in given if isinstance(each, torch.nn.Module)]
    return tensors_in([given, [list(each._parameters.values()) for each in modules]])


def _temporaries(history: History, site: Site) -> list[Value]:
    """What the failing statement had computed, and not used up."""
    lines = source.lines_of(site)
    used: set[int] = set()
    found: list[Value] = []
    for value in history.latest_first()[:_MOST_RECENT]:
        if value.step.site.file != site.file or value.step.site.line not in lines:
            break
        if value.memory and value.step.op.name != "detach":
            if id(value) not in used:
                found.append(value)
            used.update(map(id, value.step.inputs))
    return found


def _script_variables(history: History, site: Site) -> list[Value]:
    """TorchScript shows no variables, so these are the results of the lines that assign them."""
    recent = [
        value
        for value in history.latest_first()[:_MOST_RECENT]
        if value.memory and value.step.site.offset == 0 and value.step.op.name != "detach"
    ]
    found: list[Value] = []
    for name in source.names_at(site, ast.Load):
        assigning = (each for each in recent if name in source.names_at(each.step.site, ast.Store))
        found += islice(assigning, 1)
    return found + recent


def message_of(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()
    if _SCRIPT_ERROR in text:
        cause = text.find("\nRuntimeError: ", text.rfind("<--- HERE"))
        return text[cause + 1 :]
    return text


def failure_of(recorder: Recorder, error: BaseException) -> Failure:
    history = recorder.history
    frames = []
    entry = error.__traceback__
    while entry is not None:
        frame = entry.tb_frame
        frames.append((frame, Site(frame.f_code.co_filename, entry.tb_lineno, entry.tb_lasti)))
        entry = entry.tb_next
    frames.reverse()
    kinds = [owners[site.file] for _, site in frames]
    own = next((kinds.index(each) for each in (Owner.USER, Owner.PACKAGE) if each in kinds), None)
    site, names = (NOWHERE, {}) if own is None else (frames[own][1], _names_in(frames[own][0]))
    if own is not None and Owner.PACKAGE in kinds[:own]:
        site = site._replace(within=frames[kinds.index(Owner.PACKAGE)][1])

    text = str(error)
    lines = [Site(file, int(line)) for file, line in _SCRIPT_FRAME.findall(text)]
    lines = [each for each in lines if _SCRIPT_ERROR in text and owners[each.file] is Owner.USER]
    message = message_of(error)

    for refusal in reversed(list(recorder.refusals)):
        step = refusal.step
        is_here = own is None or step.site.place == site.place or _SCRIPT_ERROR in text
        if is_here and refusal.message.partition("\n")[0] in text:
            if step.op.name == "resize" and "collate" in frames[0][0].f_code.co_name:
                samples = tensors_in(frames[0][0].f_locals.get("batch"))
                return Failure(
                    history, message, step.site, None, recorder.values_of(samples), names
                )
            at = lines[-1] if lines else step.site if own is None else site
            return Failure(history, message, at, refusal, list(step.inputs), names)

    operands = []
    if lines:
        site = lines[-1]
        operands += _temporaries(history, site) + _script_variables(history, site)
    for frame, at in frames[:own]:
        operands += recorder.values_of([*_named_tensors(frame, at), *_arguments(frame)])
    if own is not None:
        operands += _temporaries(history, site) + recorder.values_of(
            [*_named_tensors(*frames[own])]
        )
    return Failure(history, message, site, None, list(dict.fromkeys(operands)), names)
