"""Traces a PyTorch reference into a program, while it runs on real tensors."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from strain.checking.job import Job, flatten
from strain.checking.native import Passed
from strain.checking.recorder import Recorder, Traced, Untraceable, dtype_name
from strain.checking.torch_complex import Complexes
from strain.checking.torch_rules import COMPOSITES, FUNCTIONS, RULES
from strain.checking.torch_side import give, host_tensor

__all__ = ["give", "trace"]

_ESCAPES = {"numpy", "tolist", "data_ptr", "untyped_storage", "__array__", "__dlpack__"}
_NO_VALUES = "A reference must keep its values in tensors; torch.where can choose between two"


def _tensors_in(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class _Unnamed(Untraceable):
    def __init__(self, source: str) -> None:
        super().__init__(f"uses {source}")
        self.source = source


class _Op:
    """What the trace needs to know of one overload."""

    def __init__(self, overload: Any) -> None:
        schema = overload._schema
        self.name = schema.name.split("::")[1]
        self.defaults = {each.name: each.default_value for each in schema.arguments}
        self.is_random = torch.Tag.nondeterministic_seeded in overload.tags
        self.changes_view = torch.Tag.inplace_view in overload.tags
        self.outs = [each.name for each in schema.arguments if each.is_out]
        self.is_in_place = self.name.endswith("_") and not self.name.endswith("__")
        self.takes_no_values = self.name.endswith("_like") or self.name.startswith("new_")
        keys = [f"{self.name}.{schema.overload_name or 'default'}", self.name]
        keys = keys if overload.namespace == "aten" and not self.outs else []
        self.rule = next((RULES[key] for key in keys if key in RULES), None)
        self.composite = next((COMPOSITES[key] for key in keys if key in COMPOSITES), None)


_op_of = functools.cache(_Op)


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, follows_gradients: bool) -> None:
        super().__init__()
        self.lines = Recorder()
        self._follows_gradients = follows_gradients
        # Each keeps its tensor or storage alive, so that no key is reused.
        self._names: dict[int, tuple[str, Any]] = {}
        self._unnamed: dict[int, tuple[str, Any]] = {}
        self._dependent: dict[int, Any] = {}
        self._written: set[int] = set()
        self._complexes = Complexes(self)
        self._decomposing: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """True would import Dynamo, which takes seconds."""
        return False

    def bind(self, tensor: Any, name: str, depends: bool) -> None:
        self._names[id(tensor)] = (name, tensor)
        if depends:
            self._mark(tensor)

    def _mark(self, tensor: Any) -> None:
        storage = tensor.untyped_storage()
        self._dependent[storage._cdata] = storage

    def depends(self, tensor: Any) -> bool:
        return tensor.untyped_storage()._cdata in self._dependent

    def is_written(self, tensor: Any) -> bool:
        return tensor.untyped_storage()._cdata in self._written

    def name(self, value: Any, dtype: Any = None) -> str:
        if not isinstance(value, torch.Tensor):
            value = torch.tensor(value, dtype=dtype)
        if id(value) not in self._names:
            if self.depends(value):
                raise _Unnamed(self._unnamed.get(id(value), ("a tensor's `.data`",))[0])
            values = value.detach().flatten().tolist()
            self.bind(value, self.lines.constant(_dtype_of(value), value.shape, values), False)
        return self._names[id(value)][0]

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        op, kwargs = _op_of(func), kwargs or {}
        operands = list(_tensors_in([*args, *kwargs.values()]))
        depends = not op.takes_no_values and any(map(self.depends, operands))
        if op.is_random:
            raise Untraceable(f"draws random numbers with {func}", "Pass them in as a tensor")
        if op.name in Complexes.MAKERS or any(each.is_complex() for each in operands):
            return self._complexes.run(func, op.name, args, kwargs)
        if op.takes_no_values or not operands:
            made = func(*args, **kwargs)
            return made.zero_() if "empty" in op.name else made
        if op.rule is not None:
            result = func(*args, **kwargs)
            given = op.defaults | dict(zip(op.defaults, args, strict=False)) | kwargs
            try:
                names, source = op.rule(self, given, result), f"a further result of {func}"
            except _Unnamed as error:
                # It matters only if it reaches what the reference gives.
                names, source = [], error.source
            self._bind_results(result, names, depends, source)
            return result
        if op.name == "copy_":
            self.lines.add([], "copy_", self.name(args[0]), self._read(args[1], args[0].dtype))
            self._written.add(args[0].untyped_storage()._cdata)
            if depends:
                self._mark(args[0])
            return func(*args, **kwargs)
        if op.is_in_place or op.outs:
            return self._write(func, op, args, kwargs)
        if op.composite is not None:
            with self:
                return op.composite(*args, **kwargs)
        return self._decompose(func, args, kwargs, operands, depends)

    def _stops_gradients(self) -> bool:
        if not self._follows_gradients or torch.is_grad_enabled():
            return False
        if not torch._C._is_fwd_grad_enabled():
            raise Untraceable("has an autograd.Function, whose backward is its own")
        return True

    def _read(self, value: Any, dtype: Any) -> str:
        name = self.name(value, dtype)
        return self.lines.emit("detach", name) if self._stops_gradients() else name

    def _bind_results(
        self, result: Any, names: str | Sequence[str], depends: bool, source: str
    ) -> None:
        names = [names] if isinstance(names, str) else names
        for at, tensor in enumerate(_tensors_in([result])):
            if depends:
                self._mark(tensor)
            if at >= len(names):
                self._unnamed[id(tensor)] = (source, tensor)
                continue
            dtype_name(_dtype_of(tensor))
            name = self.lines.emit("detach", names[at]) if self._stops_gradients() else names[at]
            self.bind(tensor, name, False)

    def _write(self, func: Any, op: _Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """An in-place or `out=` form is the plain one, and a copy."""
        packet = getattr(getattr(torch.ops, func.namespace), op.name.removesuffix("_"), None)
        if packet is None:
            raise Untraceable(f"calls {func}")
        targets = [kwargs[key] for key in op.outs] or [args[0]]
        with self:
            made = packet(
                *args, **{key: each for key, each in kwargs.items() if key not in op.outs}
            )
        for target, source in zip(targets, _tensors_in([made]), strict=True):
            if op.changes_view:
                func(*args, **kwargs)
                self.bind(target, self.name(source), False)
                continue
            if target.shape != source.shape:
                self._names.pop(id(target), None)
                target.resize_(source.shape).zero_()
            with self:
                target.copy_(source)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _decompose(
        self,
        func: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        operands: Sequence[Any],
        depends: bool,
    ) -> Any:
        if not depends and not any(each.is_floating_point() for each in operands):
            return func(*args, **kwargs)
        if func is torch.ops.aten._local_scalar_dense.default and depends:
            raise Untraceable(
                "takes a number out of a tensor, as `.item()` and `if` do", _NO_VALUES
            )
        steps = getattr(func, "prim_impl", None) or torch._decomp.decomposition_table.get(func)
        if func not in self._decomposing:
            self._decomposing.append(func)
            try:
                with self:
                    result = steps(*args, **kwargs) if steps else func.decompose(*args, **kwargs)
            finally:
                self._decomposing.pop()
            if result is not NotImplemented:
                return result
        if depends:
            raise Untraceable(f"calls {(self._decomposing or [func])[0]}")
        return func(*args, **kwargs)


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    """For the calls that take values out of a tensor before the dispatcher sees them."""

    def __init__(self, tracer: _Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in _ESCAPES and self._tracer.depends(args[0]):
            advice = (
                "For a NumPy reference, give arrays='numpy'" if name == "__array__" else _NO_VALUES
            )
            raise Untraceable(f"calls .{name}() on a tensor", advice)
        return FUNCTIONS.get(func, func)(*args, **(kwargs or {}))


def trace(
    job: Job,
    reference: Callable[..., Any],
    scalars: Mapping[str, Any],
    inputs: Mapping[str, Passed],
    *,
    grad: bool,
    is_careful: bool,
) -> Traced:
    def copies() -> dict[str, Any]:
        device = job.device or "cpu"
        return {name: host_tensor(each).to(device, copy=True) for name, each in inputs.items()}

    tracer = _Tracer(grad)
    with torch.inference_mode(False), torch.set_grad_enabled(grad), sdpa_kernel(SDPBackend.MATH):
        tensors = copies()
        for name, passed in inputs.items():
            tracer.lines.declare(name, passed)
            tracer.bind(tensors[name], name, True)
        with tracer, _Functions(tracer):
            returned = flatten(reference(*job.arguments({**tensors, **scalars})))
        # A traced run takes PyTorch's decompositions, so the reference's own word is another run.
        own = (
            dict(flatten(reference(*job.arguments({**copies(), **scalars})))) if is_careful else {}
        )
    written = {id(tensor) for tensor in tensors.values() if tracer.is_written(tensor)}
    results = [(path, result) for path, result in returned if id(result) not in written]
    for _, result in results:
        if not isinstance(result, torch.Tensor):
            raise Untraceable(
                f"returns a {type(result).__name__}", "Return tensors, or give arrays='numpy'"
            )
    names = [tracer.name(result) for _, result in results]
    values = [(path, own[path]) for path, _ in results if is_careful]
    return Traced(tracer.lines.text(), names, values)
