"""The autograd graph's failures: a write to a saved tensor, and a second backward."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from strain.tracing.diagnosis import Diagnosis, describe
from strain.tracing.history import History, Step, Value, ancestry, way_between
from strain.tracing.ops import OPTIMIZER, REREAD
from strain.tracing.sites import Site
from strain.tracing.versions import number_of

_MODIFIED = re.compile(
    r"modified by an inplace operation: \[\S+ \[([\d, ]*)\]\].*expected version (\d+)"
)
_NEAR = 50
_FREED = "a second time"


class Backward(NamedTuple):
    site: Site
    roots: list[Value]
    keeps_graph: bool


def graph_of(roots: list[Value]) -> list[Value]:
    """The results of the ops that backward would run through."""

    def is_linked(value: Value) -> bool:
        step = value.step
        is_tracked = step.is_tracked or step.op is REREAD
        return is_tracked and not value.cuts_graph and not value.is_parameter

    return list(filter(is_linked, ancestry(roots, is_linked)))


def steps_of(node: Any, graph: list[Value]) -> list[Value]:
    """The results of the op that made this autograd node, or of those that may have."""
    number = number_of(node)
    numbered = [each for each in graph if each.step.node == number and each.step.op is not REREAD]
    name = re.sub(r"Backward\d*$", "", type(node).__name__).lower()
    named = [each for each in numbered if each.step.op.name.replace("_", "") == name]
    return sorted(named or numbered, key=lambda each: each.step.serial)


def memories_under(roots: list[Value]) -> set[int]:
    """Those of the operands that backward would reach."""
    return {operand.memory for each in graph_of(roots) for operand in each.step.inputs}


def nodes_under(tensors: Sequence[Any]) -> Iterator[Any]:
    """Each node of PyTorch's own graph, once."""
    pending = [each.grad_fn for each in tensors if each.grad_fn is not None]
    seen = set(pending)
    while pending:
        node = pending.pop()
        yield node
        later = [each for each, _ in node.next_functions if each is not None and each not in seen]
        seen.update(later)
        pending += later


def _is_spoiled(node: Any, complaint: str) -> bool:
    """Whether one of its saved tensors gives that error."""
    for name in dir(node):
        if name.startswith("_saved_") or name == "saved_tensors":
            try:
                getattr(node, name)
            except RuntimeError as error:
                if complaint in str(error):
                    return True
    return False


def _writes_to(history: History, saved: Value, after: Step, version: int) -> Iterator[Value]:
    for value in list(history.recent):
        step = value.step
        if value.memory == saved.memory and step.serial > after.serial and step.op.written:
            # A write through `.data` has a version of its own, which autograd does not check.
            if version in (step.noted("versions") or ()) and ".data" not in step.site.source:
                yield value


def modified(
    history: History, tensors: Sequence[Any], roots: list[Value], message: str
) -> Diagnosis | None:
    found = _MODIFIED.search(message)
    if found is None:
        return None
    shape, version = tuple(map(int, re.findall(r"\d+", found[1]))), int(found[2])
    title = "a tensor that backward needs was modified in place"
    graph = graph_of(roots)
    spoiled = (node for node in nodes_under(tensors) if _is_spoiled(node, found[0]))
    # An in-place op on a view hides its node, so the rest of the graph is searched too.
    users = [each for node in spoiled for each in steps_of(node, graph)]
    for result in users or graph:
        user = result.step
        for saved in (each for each in (result, *user.inputs) if each.shape == shape):
            for write in _writes_to(history, saved, user, version):
                fix = "use the form that makes a new tensor, or write to a clone"
                if write.step.op is OPTIMIZER or write.is_parameter:
                    fix = "run this backward before the update, or compute its loss again after it"
                why = f"{write.step.op.title} wrote to {describe(write)}"
                if write.shape != saved.shape:
                    why += f", which shares its memory with {describe(saved)}"
                others = [(user.site, f"{user.op.title} had saved that tensor for backward")]
                way = way_between(saved, [write])
                return Diagnosis("in-place", title, write.step.site, why, fix, way, others)
    return Diagnosis("in-place", title, None, "no write that the trace remembers fits the message")


def misshapen(history: History, message: str) -> Diagnosis | None:
    """A Function's backward has returned a gradient of the wrong shape."""
    found = re.search(r"invalid gradient at index \d+ - got \[([\d, ]*)\]", message)
    if found is None:
        return None
    title, shape = "a gradient has the wrong shape", tuple(map(int, re.findall(r"\d+", found[1])))
    last = next((each for each in history.latest_first()[:_NEAR] if each.shape == shape), None)
    if last is None:
        return Diagnosis("shape", title, None, "no op that the trace saw has made it")
    maker = last
    while same := [each for each in maker.step.inputs if each.shape == shape]:
        maker = same[0]
    fix = "return a gradient of the operand's own shape"
    way = way_between(maker, [last])
    return Diagnosis("shape", title, maker.step.site, f"this made {describe(maker)}", fix, way)


def repeated(earlier: Sequence[Backward], roots: list[Value], message: str) -> Diagnosis | None:
    if _FREED not in message:
        return None
    title = "backward ran through a graph a second time"
    own = {id(each) for each in graph_of(roots)}
    for backward in (each for each in earlier if not each.keeps_graph):
        shared = [each for each in graph_of(backward.roots) if id(each) in own]
        # A view saves nothing, so running through it twice is no error.
        if all(each.step.op.is_view or each.step.op is REREAD for each in shared):
            continue
        carried = max(shared, key=lambda each: each.step.serial)
        return Diagnosis(
            "second-backward",
            title,
            backward.site,
            "when this backward ran before, it freed the saved tensors of a graph that both share",
            "detach what is carried over or compute it again; to share the graph on purpose, add "
            "the losses, or give the first backward retain_graph=True",
            way_between(carried, roots),
            [(carried.step.site, f"both run through {describe(carried)}, which was made here")],
        )
    return Diagnosis("second-backward", title, None, "the trace does not remember the first one")
