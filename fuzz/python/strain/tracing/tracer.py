"""One process's tracer: what it does at a backward, at an optimizer's step and at an exception."""

import re
import sys
from collections import deque
from collections.abc import Sequence
from types import CodeType
from typing import Any

import torch

from strain.tracing import events, source
from strain.tracing.causes import cut, graph, index, kinds, layout, numbers, shapes
from strain.tracing.diagnosis import Diagnosis
from strain.tracing.failure import Failure, failure_of, message_of
from strain.tracing.history import Step, Value, flaw_of, is_plain
from strain.tracing.indices import BadIndex
from strain.tracing.loss_watch import LossWatch
from strain.tracing.ops import OPTIMIZER
from strain.tracing.recording import Recorder, tensors_in, version_of
from strain.tracing.sites import NOWHERE, Site, site_of

CARRIED = "_strain_finding"
"""The attribute of an exception that was diagnosed before it left its place."""
_ABOUT_NUMBERS = re.compile(r"nan\b|\binf(inity)?\b|finite|between 0 and 1|constraint", re.I)
_NOT_FINITE = "a value is not finite"
# In ticks of the history's clock, of which an op takes one or two.
_JUST_BEFORE = 30
_CLEANING_UP = 2000
_MOST_PRINTED = 50


def _tell_device_fault(step: Step, bad: BadIndex | None, message: str) -> None:
    why = f"the device failed in {step.op.title}, or in a view or a copy just before it"
    fault = Diagnosis("crash", "a kernel has failed on the device", step.site, why)
    events.tell(finding=(index.of_bad_index(bad) if bad else fault).told(step.site, message))


class Tracer:
    def __init__(self, backward: CodeType) -> None:
        self.recorder = Recorder(backward)
        self.history = self.recorder.history
        self.watch = LossWatch()
        self.recorder.on_flawed_operand = self.watch.see_flawed_operand
        self.recorder.on_device_fault = _tell_device_fault
        self.recorder.forward_site = self._forward_site
        self.backwards: deque[graph.Backward] = deque(maxlen=16)
        self._has_told = False
        self._printed: tuple[dict[str, Any], int] | None = None
        self._printed_count = 0
        self._graph: list[Value] | None = None
        self._running: list[graph.Backward] = []

    def _forward_site(self, node: Any) -> Site:
        if not self._running:
            return NOWHERE
        if self._graph is None:
            self._graph = graph.graph_of([one for each in self._running for one in each.roots])
        results = graph.steps_of(node, self._graph) if node is not None else []
        return results[0].step.site if results else self._running[-1].site

    def before_backward(self, site: Site, tensors: Any, keeps_graph: bool) -> graph.Backward:
        backward = graph.Backward(site, self.recorder.values_of(tensors), keeps_graph)
        if not self._running:
            self.recorder.has_flawed_gradient = False
        self._running.append(backward)
        self._graph = None
        return backward

    def leave_backward(self, backward: graph.Backward) -> None:
        self._running.remove(backward)
        self._graph = None

    def after_backward(self, backward: graph.Backward, tensors: Any, result: Any) -> None:
        self.backwards.append(backward)
        self._printed = None
        if self._running:
            return
        flawed = []
        if self.recorder.has_flawed_gradient:
            gradients = tensors_in(result) or _gradients_under(tensors_in(tensors))
            flawed = [each for each in self.recorder.values_of(gradients) if each.flaw]
        self.watch.see_backward(backward.site, backward.roots, flawed)

    def backward_failed(
        self, backward: graph.Backward, tensors: Any, wanted: Any, error: Exception
    ) -> None:
        """The graph is still there now, and may not be when the exception ends the script."""
        message, roots = message_of(error), backward.roots
        found = graph.modified(self.history, tensors_in(tensors), roots, message)
        found = found or graph.repeated(list(self.backwards), roots, message)
        found = found or graph.misshapen(self.history, message)
        if "does not require grad and does not have a grad_fn" in message:
            found = cut.without_graph(self.history, roots, self.recorder.values_of(wanted))
        elif re.search("differentiated Tensors?.* (not have been used|not require grad)", message):
            reached = graph.memories_under(roots)
            for tensor in filter(is_plain, tensors_in(wanted)):
                if not tensor.requires_grad or self.history.value_of(tensor).memory not in reached:
                    found = found or cut.unreached(self.history, tensor, roots)
        elif "returned nan values" in message:
            flawed = next((each for each in self.history.latest_first() if each.flaw), None)
            found = numbers.blame("a gradient holds NaN", flawed) if flawed else None
        if found and not hasattr(error, CARRIED):
            setattr(error, CARRIED, found.told(backward.site, message))

    def before_update(self, optimizer: Any) -> list[tuple[Any, Value, int | None]]:
        weights = [each for group in optimizer.param_groups for each in group["params"]]
        updated = [each for each in weights if each.grad is not None and is_plain(each)]
        return [(each, self.history.value_of(each), version_of(each)) for each in updated]

    def after_update(self, weights: Sequence[tuple[Any, Value, int | None]]) -> None:
        """The ops of one of PyTorch's own optimizers count as one write to each weight."""
        site = site_of(sys._getframe())
        for weight, before, version in weights:
            flaw = flaw_of(weight)
            inputs = [before, *self.recorder.values_of(weight.grad)] if flaw else [before.as_made]
            step = Step(OPTIMIZER, site, 0, inputs)
            step.note = {"versions": [version]}
            value = self.history.add_write(step, weight, before)
            value.flaw, value.is_parameter = flaw, True
            if flaw and not before.flaw:
                self.watch.see_weight(site, value)

    def _not_finite(self, failure: Failure) -> Diagnosis | None:
        text = source.text_at(failure.site)
        is_named = bool(_ABOUT_NUMBERS.search(f"{failure.message} {text}"))
        tested = self.watch.tested
        flawed = [each for each in failure.operands if each.flaw and is_named]
        is_fresh = tested and self.history.clock() - tested.serial < _JUST_BEFORE
        if tested and (is_named or (is_fresh and source.is_deliberate(failure.site))):
            flawed += [each for each in tested.inputs if each.flaw]
        return numbers.blame(_NOT_FINITE, flawed[0]) if flawed else None

    def _diagnose(self, failure: Failure) -> Diagnosis | None:
        return (
            layout.diagnose(failure)
            or index.diagnose(failure)
            or cut.diagnose(failure, self.backwards)
            or self._not_finite(failure)
            or kinds.diagnose(failure)
            or shapes.diagnose(failure)
        )

    def finding_for(self, error: BaseException) -> dict[str, Any]:
        """For the exception, or else for one that it was raised from."""
        unknown = None
        chain: list[BaseException] = [error]
        for each in chain:
            if carried := getattr(each, CARRIED, None):
                return dict(carried)
            failure = failure_of(self.recorder, each)
            if diagnosis := self._diagnose(failure):
                return diagnosis.told(failure.site, failure.message)
            why = "the history of the tensors does not explain this error"
            unknown = unknown or Diagnosis("unknown", "the script failed", None, why).told(
                failure.site, failure.message
            )
            if each.__cause__ is not None and each.__cause__ not in chain:
                chain.append(each.__cause__)
        assert unknown is not None
        return unknown

    def tell_error(self, error: BaseException | None, event: str = "finding") -> None:
        """A "failure" counts only if the command fails: a test runner may have expected it."""
        if isinstance(error, Exception):
            self._has_told = True
            events.tell(**{event: self.finding_for(error)})

    def see_printed(self, error: BaseException | None) -> None:
        """The script has caught it and shown its traceback, and may be about to give up."""
        self._printed_count += 1
        self._printed = None
        if isinstance(error, Exception) and self._printed_count <= _MOST_PRINTED:
            self._printed = (self.finding_for(error), self.history.clock())

    def tell_suspect(self) -> None:
        """At the end: what the script met last, in case it has ended by failing."""
        tested, now = self.watch.tested, self.history.clock()
        if self._has_told:
            return
        if self._printed and now - self._printed[1] < _CLEANING_UP:
            events.tell(suspect=self._printed[0])
        elif tested and now - tested.serial < _JUST_BEFORE:
            flawed = next(each for each in tested.inputs if each.flaw)
            events.tell(suspect=numbers.blame(_NOT_FINITE, flawed).told(tested.site, ""))


def _gradients_under(tensors: list[Any]) -> list[Any]:
    leaves = (getattr(node, "variable", None) for node in graph.nodes_under(tensors))
    return [each.grad for each in leaves if isinstance(each, torch.Tensor)]
