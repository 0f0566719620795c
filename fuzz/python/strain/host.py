"""Presents an Engine to Strain's worker, through the C interface."""

import ctypes
import itertools
import os
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from strain import c_interface as c
from strain.call import Call, Form, Operand, Unsupported, literal
from strain.compiler import Compiler, Recording
from strain.engine import Engine, Layout

_FORMS: Sequence[Form] = ("plain", "in_place", "out")
_STATUS = {"refusal": c.REFUSED, "unsupported": c.UNSUPPORTED, "internal": c.INTERNAL}
_MOST_DIMS = 64


def _value_of(attribute: c.Attribute) -> Any:
    match attribute.kind:
        case c.FLAG:
            return bool(attribute.integer)
        case c.INTEGER:
            return attribute.integer
        case c.REAL:
            return attribute.real
        case c.WORD:
            return attribute.word.decode()
    return attribute.ints[: attribute.int_count] if attribute.int_count else []


def _operand(name: str, tensor: c.Tensor) -> Operand:
    shape = tuple(tensor.shape[: tensor.rank]) if tensor.rank else ()
    return Operand(name, tensor.dtype.decode(), shape)


def _call_of(call: c.Call, tensors: Sequence[Operand]) -> Call:
    """`tensors` are the operands, and then any `out`."""
    form = _FORMS[call.form]
    attributes = (call.attributes[k] for k in range(call.attribute_count))
    return Call(
        call.op.decode(),
        form,
        tuple(tensors[: call.operand_count]),
        tensors[-1] if form == "out" else None,
        {each.key.decode(): _value_of(each) for each in attributes},
        call.compute.decode(),
        tuple(_operand("", call.expected[k]) for k in range(call.expected_count)),
    )


def _handles_in(call: c.Call) -> list[int]:
    handles: list[int] = call.operands[: call.operand_count]
    return [*handles, call.out] if call.out else handles


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def _give_up() -> NoReturn:
    """ctypes would print the exception and go on, with a result that means nothing."""
    traceback.print_exc()
    sys.stderr.flush()
    os._exit(2)


class Host:
    """Its public methods are the functions of the table. It must outlive the worker."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tensors: dict[int, Any] = {}
        self._next_handle = itertools.count(1)
        # What the worker may read until its next call. Each of its threads has a text.
        self._texts: dict[int, ctypes.Array[ctypes.c_char]] = {}
        self._shape = (ctypes.c_int64 * _MOST_DIMS)()
        self._strides = (ctypes.c_int64 * _MOST_DIMS)()
        self._dtypes = {name: name.encode() for name in engine.dtypes}
        self._patterns = (c.Pattern * 1)()
        self._info = self._make_info()

    def table(self) -> c.Adapter:
        table = c.Adapter(ctypes.sizeof(c.Adapter), cannot_fork=not self._engine.can_fork)
        for name, kind, *_ in c.Adapter._fields_:
            if not hasattr(self, name) or (
                name in ("backward", "grad") and not self._engine.has_gradients
            ):
                continue
            gives_value = name in ("info", "error", "computes_in", "spelling", "places_reached")
            gives_nothing = name in ("release", "wait")
            guard = self._must_work if gives_value or gives_nothing else self._with_status
            make: Any = kind
            setattr(table, name, make(guard(getattr(self, name))))
        return table

    def _must_work(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except BaseException:
                _give_up()

        return guarded

    def _with_status(self, function: Callable[..., None]) -> Callable[..., Any]:
        def guarded(*arguments: Any) -> int:
            try:
                function(*arguments)
            except Unsupported as lack:
                self._keep(str(lack))
                return c.UNSUPPORTED
            except Exception as error:
                self._keep(self._engine.message(error))
                return _STATUS[self._engine.classify(error)]
            return c.OK

        return self._must_work(guarded)

    def _keep(self, text: str) -> int:
        kept = ctypes.create_string_buffer(text.encode(errors="replace"))
        self._texts[threading.get_ident()] = kept
        return ctypes.addressof(kept)

    def _hold(self, tensor: Any) -> int:
        handle = next(self._next_handle)
        self._tensors[handle] = tensor
        return handle

    def _make_info(self) -> c.Info:
        engine = self._engine
        promises = [
            c.Promise(each.name.encode(), each.value, _bytes(each.op), _bytes(each.dtype))
            for each in engine.promises
        ]
        lists = (engine.dtypes, engine.ops, engine.in_place_ops, engine.out_ops)
        return c.Info(
            ctypes.sizeof(c.Info),
            engine.name.encode(),
            engine.version.encode(),
            *(" ".join(names).encode() for names in lists),
            (c.Promise * len(promises))(*promises),
            len(promises),
            max_rank=engine.max_rank,
            has_device_memory=engine.has_device_memory,
            slow_call_seconds=engine.slow_call_seconds,
        )

    def _all_patterns(self) -> dict[str, str]:
        engine = self._engine
        variables = engine.environment(engine.settings).items()
        start = [f"os.environ[{literal(name)}] = {literal(text)}\n" for name, text in variables]
        head = "".join(["import os\n\n", *start, "\n", engine.head]) if start else engine.head
        return {"head": head, **engine.dtypes, **engine.patterns}

    def info(self) -> int:
        return ctypes.addressof(self._info)

    def error(self) -> int:
        return ctypes.addressof(self._texts[threading.get_ident()])

    def wait(self, join: Callable[[int], None], context: int) -> None:
        join(context)

    def configure(self, key: bytes, value: bytes) -> None:
        if key.decode() not in self._engine.options:
            raise Unsupported(f"{self._engine.name} does not take --{key.decode()}")

    def computes_in(self, op: bytes, dtype: bytes) -> bool:
        return self._engine.computes_in(op.decode(), dtype.decode())

    def set_threads(self, count: int) -> None:
        self._engine.set_threads(count)

    def wrap(self, given: Any, requires_grad: int, result: Any) -> None:
        result[0] = self._hold(self._wrapped(given[0], bool(requires_grad))[0])

    def _wrapped(self, tensor: c.Tensor, requires_grad: bool) -> tuple[Any, Layout]:
        _, dtype, shape = _operand("", tensor)
        strides = tuple(tensor.strides[: tensor.rank]) if tensor.rank else ()
        layout = Layout(dtype, shape, strides, tensor.offset)
        memory = (ctypes.c_ubyte * tensor.storage_bytes).from_address(tensor.storage)
        return self._engine.wrap(memory, layout, requires_grad), layout

    def apply(self, given: Any, results: Any) -> None:
        call = given[0]
        tensors = {}
        operands = []
        for k, handle in enumerate(_handles_in(call)):
            tensor = tensors[f"x{k}"] = self._tensors[handle]
            layout = self._engine.describe(tensor).layout
            operands.append(Operand(f"x{k}", layout.dtype, layout.shape))
        made = self._engine.apply(_call_of(call, operands), tensors)
        for k, tensor in enumerate(made[: call.result_capacity]):
            results[k] = self._hold(tensor)

    def describe(self, handle: int, result: Any) -> None:
        layout, storage, storage_bytes = self._engine.describe(self._tensors[handle])
        rank = len(layout.shape)
        self._shape[:rank] = list(layout.shape)
        self._strides[:rank] = list(layout.strides)
        dtype = self._dtypes.setdefault(layout.dtype, layout.dtype.encode())
        result[0] = c.Tensor(
            dtype, rank, self._shape, self._strides, layout.offset, storage, storage_bytes
        )

    def release(self, handle: int) -> None:
        self._tensors.pop(handle, None)

    def backward(self, root: int, cotangent: int, retain_graph: int) -> None:
        self._engine.backward(self._tensors[root], self._tensors.get(cotangent), bool(retain_graph))

    def grad(self, leaf: int, result: Any) -> None:
        gradient = self._engine.grad(self._tensors[leaf])
        if gradient is not None:
            result[0] = self._hold(gradient)

    def download(self, handle: int, host: int, size: int) -> None:
        if size > 0:
            self._engine.download(self._tensors[handle], (ctypes.c_ubyte * size).from_address(host))

    def spelling(self, dialect: int) -> int | None:
        if dialect != c.PYTHON:
            return None
        patterns = [c.Pattern(*map(str.encode, pair)) for pair in self._all_patterns().items()]
        self._patterns = (c.Pattern * (len(patterns) + 1))(*patterns)
        return ctypes.addressof(self._patterns)

    def spell(self, given: Any, variables: Any, dialect: int, source: Any) -> None:
        call = given[0]
        named = variables[: call.operand_count + (_FORMS[call.form] == "out")]
        operands = [_operand(each.name.decode(), each.tensor) for each in named]
        source[0] = self._keep(self._engine.spell(_call_of(call, operands)))


class CompilerHost(Host):
    """Between `defer` and `evaluate`, a handle stands for a variable of the function."""

    def __init__(self, compiler: Compiler) -> None:
        super().__init__(compiler)
        self._compiler = compiler
        self._mode = compiler.modes[-1]
        self._recording = Recording()
        self._variables: dict[int, Operand] = {}
        modes = [
            c.Mode(each.name.encode(), each.share, _bytes(each.engine)) for each in compiler.modes
        ]
        self._info.modes = (c.Mode * len(modes))(*modes)
        self._info.mode_count = len(modes)
        self._info.runs_only_whole = True
        self._info.programs_per_compile = compiler.programs_per_compile

    def _all_patterns(self) -> dict[str, str]:
        return {**super()._all_patterns(), "compile": self._mode.compile}

    def set_mode(self, index: int) -> None:
        self._mode = self._compiler.modes[index]

    def places_reached(self) -> int:
        return self._compiler.places_reached()

    def defer(self) -> None:
        self._recording = Recording()
        self._variables = {}

    def wrap(self, given: Any, requires_grad: int, result: Any) -> None:
        tensor, layout = self._wrapped(given[0], bool(requires_grad))
        name = self._recording.new_name()
        self._recording.inputs[name] = tensor
        self._recording.layouts.append((layout, bool(requires_grad)))
        result[0] = self._hold(tensor)
        self._variables[result[0]] = Operand(name, layout.dtype, layout.shape)

    def apply(self, given: Any, results: Any) -> None:
        recording = self._recording
        call = _call_of(given[0], [self._variables[handle] for handle in _handles_in(given[0])])
        statement = self._compiler.spell(call)
        if call.form == "plain":
            names = [recording.new_name() for _ in call.results]
            for k, name in enumerate(names):
                results[k] = next(self._next_handle)
                self._variables[results[k]] = call.results[k]._replace(name=name)
            unpacks = "," if call.op == "chunk" and len(names) == 1 else ""
            statement = f"{', '.join(names)}{unpacks} = {statement}"
        recording.statements.append(statement)

    def evaluate(self, outputs: Any, count: int) -> None:
        recording, self._recording = self._recording, Recording()
        # Strain lets go of all its tensors when it gives a run up.
        if count == 0 and not self._tensors:
            return
        handles = [outputs[k] for k in range(count) if outputs[k] not in self._tensors]
        names = [self._variables[handle].name for handle in handles]
        tensors = self._compiler.run(self._mode, recording, names)
        self._tensors.update(zip(handles, tensors, strict=True))
