"""Watches the loss and the gradients for NaN and inf, which need not end a script."""

import os
from typing import Any

from strain.tracing import events
from strain.tracing.causes import numbers
from strain.tracing.history import Flaw, Step, Value
from strain.tracing.sites import Site

# With these a script looks at a value. `isfinite` is made of `eq` and `ne`.
_TESTS = frozenset({"_local_scalar_dense", "isnan", "isinf", "isfinite", "ne", "eq"})
_LOSSES = ("loss", "cross_entropy", "kl_div")


def _name_of(value: Value) -> str:
    return "NaN" if value.flaw == Flaw.NAN else "inf"


class LossWatch:
    """Tells the first one. That is withdrawn if the script tests for it, and trains on unharmed."""

    def __init__(self) -> None:
        self.tested: Step | None = None
        """The latest op with which the script looked at a value that is not finite."""
        self.scales_loss = False
        self.told: str | None = None
        self._is_handled = False
        self._count = 0

    def see_flawed_operand(self, step: Step) -> None:
        name = step.op.name
        if name == "nan_to_num" and step.op.written:
            self._withdraw()
        if name not in _TESTS:
            return
        value = next(each for each in step.inputs if each.flaw)
        if name in ("eq", "ne") and value.flaw != Flaw.NAN and value.step.op.name != "abs":
            return
        self.tested = step
        is_read = name == "_local_scalar_dense"
        self._is_handled = self._is_handled or not is_read or "isfinite" in step.site.source
        self._is_handled = self._is_handled or "isnan" in step.site.source
        maker = value.step.inputs[0] if value.step.op.name == "detach" else value
        names = f"{maker.step.op.name} {maker.step.site.source.partition('=')[0]}"
        if is_read and any(word in names for word in _LOSSES):
            self._tell(f"the loss is {_name_of(value)}", value, step.site)

    def see_backward(self, site: Site, roots: list[Value], gradients: list[Value]) -> None:
        """The gradients are those that are not finite."""
        loss = next((each for each in roots if each.flaw and set(each.shape) <= {1}), None)
        # A GradScaler finds its scale by letting gradients overflow.
        if loss and self.scales_loss and not any(each.flaw for each in loss.step.inputs):
            return
        if loss:
            self._tell(f"the loss is {_name_of(loss)}", loss, site)
        elif gradients and not self.scales_loss:
            self._tell(f"a gradient holds {_name_of(gradients[0])}", gradients[0], site)
        elif not gradients and self._is_handled:
            self._withdraw()

    def see_weight(self, site: Site, weight: Value) -> None:
        self._tell(f"a weight holds {_name_of(weight)}", weight, site)
        self._is_handled = False

    def _tell(self, title: str, value: Value, site: Site) -> None:
        if self.told is None:
            self._count += 1
            self.told = f"{os.getpid()}.{self._count}"
            finding: dict[str, Any] = numbers.blame(title, value).told(site, "")
            events.tell(finding=finding, name=self.told)

    def _withdraw(self) -> None:
        if self.told is not None:
            events.tell(withdrawn=self.told)
        self.told, self._is_handled = None, False
