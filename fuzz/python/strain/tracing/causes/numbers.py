"""NaN or inf: the first op that made one from finite inputs."""

import math

from strain.tracing.diagnosis import Diagnosis, describe
from strain.tracing.history import Flaw, Value
from strain.tracing.ops import ENTRIES, OPTIMIZER, UNSEEN

_FIXES = {
    "log log2 log10 log1p": "keep the operand above 0 with clamp(min=eps), or use log_softmax",
    "sqrt rsqrt": "keep the operand above 0: add a small eps under the root",
    "div reciprocal": "keep the divisor away from 0: add a small eps, or clamp it",
    "exp expm1": "subtract the maximum first, or use softmax, logsumexp or softplus",
    "pow": "a fractional power needs a base above 0; for a huge base, lower the learning rate",
    "acos asin atanh": "clamp the operand to just inside -1 and 1",
    "std var": "it needs two elements or more; handle a batch of one",
    "mean nll_loss_forward": "it may have averaged over no element; handle that case",
    "_to_copy copy": "the value is too large for this dtype; keep it in float32",
    "lift_fresh set": "clean the data before it becomes a tensor",
}
_FIX_OF = {name: fix for names, fix in _FIXES.items() for name in names.split()}


def _way_to(value: Value) -> list[Value]:
    way = [value]
    while flawed := [each for each in way[-1].step.inputs if each.flaw]:
        # An infinity that a line wrote on purpose, as in a mask, is the last to suspect.
        way.append(max(flawed, key=lambda each: (each.flaw, not _is_meant(each))))
    return way[::-1]


def _is_meant(value: Value) -> bool:
    numbers = value.step.given().values()
    return any(isinstance(each, float) and math.isinf(each) for each in numbers)


def blame(title: str, value: Value) -> Diagnosis:
    way = _way_to(value)
    first, step = way[0], way[0].step
    what = "NaN" if first.flaw == Flaw.NAN else "inf"
    if step.op is UNSEEN or step.is_forgotten:
        why = f"the {what} was written where the trace could not see, or too long ago"
        others = [(each.step.site, "this is the first op that read it") for each in way[1:2]]
        return Diagnosis("not-finite", title, None, why, way=way, others=others)
    operands = " and ".join(describe(each) for each in step.inputs[:3])
    why = f"{step.op.title} made {what}" + (f" from the finite {operands}" if operands else "")
    fix = _FIX_OF.get(
        step.op.name, "its operands are too large; lower the learning rate, or scale them"
    )
    if step.op.name in ENTRIES:
        why = f"the data that came into PyTorch here holds {what}"
    elif step.op.is_blank:
        why, fix = "this memory was read before it was written", "fill it, or make it with zeros"
    elif step.op is OPTIMIZER:
        fix = "lower the learning rate, and keep eps above 0 in the weights' dtype"
    elif node := step.noted("node"):
        why = f"in the gradient of this line ({node}), {why}"
        fix = "keep the operand away from the point where the slope is infinite, as with an eps"
    elif _is_meant(first):
        why = f"{step.op.title} wrote the infinity that it was given"
        fix = "leave one element of each row unmasked, or mask with a large finite number"
    turned = next((each for each in way if each.flaw == Flaw.NAN), first)
    others = [(turned.step.site, f"{turned.step.op.title} turned it into NaN")]
    is_elsewhere = turned.step.site.place != step.site.place
    return Diagnosis("not-finite", title, step.site, why, fix, way, others if is_elsewhere else [])
