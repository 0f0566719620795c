"""A loss without a graph, or a gradient that is None: the line that cut the graph."""

import ast
import itertools
import re
from collections.abc import Sequence
from typing import Any

import torch

from strain.tracing import source
from strain.tracing.causes.graph import Backward, memories_under
from strain.tracing.diagnosis import Diagnosis, describe
from strain.tracing.failure import Failure
from strain.tracing.history import History, Value, ancestry, is_plain, way_between
from strain.tracing.recording import tensors_in
from strain.tracing.sites import Site

_NONE = "a gradient is None"
_NEAR = 500
_NEAREST = 30
_SHOWS = re.compile(r"print|log")


def _upstream(values: list[Value]) -> list[Value]:
    return list(ancestry(values, lambda each: not each.is_parameter))


def _escape_for(history: History, made: Value) -> Value | None:
    """The `item` or `numpy` that gave the numbers of a new tensor, or else the tensor that did."""
    site = made.step.site
    before = [each for each in history.latest_first() if each.step.serial < made.step.serial]
    tracked = [each for each in before[:_NEAR] if each.step.is_tracked and not each.step.op.written]
    items = [each for each in tracked if not each.memory and each.step.inputs]
    linked = [each for each in tracked[:_NEAREST] if each.memory and not each.cuts_graph]
    numbers, names = made.step.noted("numbers") or (), set(source.names_at(site, ast.Load))

    def is_named(at: Site) -> bool:
        is_assigned = bool(names & set(source.names_at(at, ast.Store)))
        return at.file == site.file and (at.line in source.lines_of(site) or is_assigned)

    # The best evidence comes first. `tolist` and torch.tensor([x, y]) read a tensor with no op.
    suspects = itertools.chain(
        (each for each in items if each.step.noted("numbers")[0] in numbers),
        (e for e in tracked if e.step.op.name == "detach" and "numpy" in e.step.site.source),
        (each for each in linked[:1] if each is before[0] and not each.rank),
        (each for each in linked if is_named(each.step.site)),
        (each for each in items if not made.rank and not _SHOWS.search(each.step.site.source)),
    )
    return next(suspects, None)


def _cuts(history: History, roots: list[Value]) -> list[tuple[Value, Value]]:
    """Each is the step that left the graph, and the tensor that went on without it."""
    cuts = []
    for value in _upstream(roots):
        if value.cuts_graph:
            cuts.append((value, value))
        elif value.step.op.name == "lift_fresh" and (escape := _escape_for(history, value)):
            cuts.append((escape, value))
    return cuts


def _blame(title: str, cut: Value, rest: Value, roots: list[Value]) -> Diagnosis:
    step = cut.step
    way = way_between(rest, roots)
    if cut is not rest:
        why = "this took the values out of the graph"
        others = [(rest.step.site, "the tensor that is made of them here has none")]
        fix = "keep the values in tensors: torch.stack joins them, and PyTorch's ops keep the graph"
        if cut.memory and not cut.cuts_graph:
            why = "this made a new tensor, which has no graph, from the values of others"
            return Diagnosis("cut-graph", title, rest.step.site, why, fix, way)
        return Diagnosis("cut-graph", title, step.site, why, fix, way, others)
    if step.is_hidden:
        fix = "run this with gradients on"
        for site in step.noted("stack"):
            if switch := source.switch_off(site):
                others = [(switch, "this turns gradients off")]
                return Diagnosis(
                    "cut-graph", title, site, "this ran with gradients off", fix, way, others
                )
        if switch := source.only_line(r"set_grad_enabled\(False"):
            others = [(step.site, "this ran with gradients off")]
            return Diagnosis(
                "cut-graph", title, switch, "this turned gradients off", fix, way, others
            )
        return Diagnosis("cut-graph", title, step.site, "this ran with gradients off", fix, way)
    if step.op.name == "detach":
        why = f"this detached {describe(cut)} from its graph"
        fix = "use the tensor itself: .detach(), .data and torch.tensor(x) all drop the graph"
    else:
        why = f"{step.op.title} gave {describe(cut)}, which can have no gradient"
        fix = "compute the loss from the values before this op, or from a smooth form of it"
    return Diagnosis("cut-graph", title, step.site, why, fix, way)


def _inside_function(title: str, user: Value, roots: list[Value]) -> Diagnosis:
    why = "this ran inside an autograd.Function, which passes gradients only to its own operands"
    fix = "give checkpoint use_reentrant=False, or make the Function return this gradient"
    return Diagnosis("cut-graph", title, user.step.site, why, fix, way_between(user, roots))


def _frozen(title: str, value: Value) -> Diagnosis:
    maker = value.as_made.step.site
    switch = source.only_line(r"requires_grad = False|requires_grad_\((requires_grad=)?False")
    if value.is_parameter and switch:
        return Diagnosis(
            "cut-graph", title, switch, "this froze the weights", "leave them trainable"
        )
    if value.is_parameter:
        return Diagnosis("cut-graph", title, None, "the weights are frozen: requires_grad is False")
    why = f"this made {describe(value)}, which does not require grad"
    return Diagnosis(
        "cut-graph", title, maker, why, "give it requires_grad=True, or make it a Parameter"
    )


def without_graph(history: History, roots: list[Value], wanted: list[Value]) -> Diagnosis:
    """`wanted` are the tensors whose gradients were asked for, if the call names any."""
    title = "the loss has no graph"
    cuts = _cuts(history, roots)
    if found := _cut_from(wanted, cuts) or next(iter(cuts), None):
        cut, rest = found
        # Under no_grad, every op that takes a weight is a cut. The first has lost the most.
        if cut.step.is_hidden:
            hidden = (each for each in _upstream([cut]) if each.step.is_hidden)
            cut = rest = min(hidden, key=lambda each: each.step.serial)
        return _blame(title, cut, rest, roots)
    upstream = _upstream(roots)
    if user := next((each for each in upstream if each.step.noted("function")), None):
        return _inside_function(title, user, roots)
    if weight := next((each for each in upstream if each.is_parameter), None):
        return _frozen(title, weight)
    made = [each for each in upstream if each.step.op.name == "lift_fresh" and each.rank < 2]
    if made and len(made) == sum(not each.step.inputs for each in upstream):
        why = f"this made {describe(made[0])} from plain numbers, which have no graph"
        fix = "keep the values in tensors, and join them with torch.stack"
        way = way_between(made[0], roots)
        return Diagnosis("cut-graph", title, made[0].step.site, why, fix, way)
    return Diagnosis("cut-graph", title, None, "no tensor that it was made of requires grad")


def _cut_from(leaves: list[Value], cuts: list[tuple[Value, Value]]) -> tuple[Value, Value] | None:
    """The first of the cuts that comes after one of the leaves."""
    memories = {each.memory for each in leaves}
    found = []
    for cut, rest in cuts:
        operands = cut.step.inputs
        if memories & (memories_under(operands) | {each.memory for each in operands}):
            found.append((cut, rest))
    # A comparison that makes a mask is seldom meant to carry a gradient.
    return min(found, key=lambda each: each[0].dtype == torch.bool, default=None)


def unreached(history: History, tensor: Any, roots: list[Value]) -> Diagnosis:
    """Why backward from the roots has given the tensor no gradient."""
    value = history.value_of(tensor)
    made = value.as_made
    if not tensor.requires_grad:
        own = [each for each in _upstream([made]) if each.cuts_graph]
        if own and not made.is_parameter:
            return _blame(_NONE, own[0], own[0], [value])
        return _frozen(_NONE, value)
    if found := _cut_from([value], _cuts(history, roots)):
        return _blame(_NONE, *found, roots)
    upstream = _upstream(roots)
    is_used = any(each.memory == value.memory for each in upstream)
    users = [
        each for each in upstream if any(one.memory == value.memory for one in each.step.inputs)
    ]
    users = [each for each in users if each.step.is_tracked and not each.is_parameter]
    if tensor.is_leaf and users and all(each.step.noted("function") for each in users):
        return _inside_function(_NONE, users[0], roots)
    if is_used and not tensor.is_leaf:
        why = f"{made.step.op.title} made it, and backward keeps only the gradients of leaves"
        fix = "call requires_grad_() after this op and not before it, or call retain_grad()"
        return Diagnosis("cut-graph", _NONE, made.step.site, why, fix, [made])
    if value.memory in memories_under(roots):
        reset = source.only_line(r"zero_grad\(|\.grad = None")
        why = "backward has reached it, and the gradient was reset afterwards"
        return Diagnosis("cut-graph", _NONE, reset, why, "read the gradient before it is reset")
    if is_used:
        return Diagnosis("cut-graph", _NONE, None, "the loss was computed from its values alone")
    why = f"this made {describe(made)}, and the loss was not computed from it"
    fix = "use this very tensor in the forward pass, or skip the gradients that are None"
    return Diagnosis("cut-graph", _NONE, made.step.site, why, fix, [made])


def _without_gradient(failure: Failure) -> list[Any]:
    """The tensors whose `.grad` the failing line reads, or else an earlier line of its function."""
    statements = source.around(failure.site)
    scopes: list[list[ast.AST]] = [source.expressions_at(failure.site)]
    scopes += [[each] for each in statements[1:]]
    scopes.append(list(source.statements_of(failure.site.file)))
    for scope in scopes:
        reads = [
            node.value
            for node in source.in_order(scope)
            if isinstance(node, ast.Attribute) and node.attr == "grad"
        ]
        tensors = tensors_in([source.look_up(node, failure.names) for node in reads])
        if reads and not tensors:
            modules = [each for each in failure.names.values() if isinstance(each, torch.nn.Module)]
            tensors = [one for each in modules for one in each.parameters() if one.requires_grad]
        has_none = [
            each
            for each in tensors
            if is_plain(each) and (not (each.is_leaf or each.retains_grad) or each.grad is None)
        ]
        if has_none:
            return has_none
    return []


def diagnose(failure: Failure, backwards: Sequence[Backward]) -> Diagnosis | None:
    text = source.text_at(failure.site)
    is_check = source.is_deliberate(failure.site) and re.search(r"grad\b|gradient", text)
    if "NoneType" not in failure.message and not is_check:
        return None
    tensors = _without_gradient(failure)
    if not tensors:
        return None
    if not backwards:
        return Diagnosis("cut-graph", _NONE, None, "no backward has run", "call backward first")
    return unreached(failure.history, tensors[0], backwards[-1].roots)
