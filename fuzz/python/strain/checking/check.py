"""`strain.check`, on the side of the user's process."""

import importlib
import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, Literal

from strain.checking import native, server, spec
from strain.checking.job import Job
from strain.checking.native import Answer, Task
from strain.checking.outcome import Finding, Inconclusive, Report, SpecError
from strain.checking.recorder import TooLong, Untraceable
from strain.checking.spec import Json, Layout, Out, Scalar

_LANGUAGES = ("cpp", "torch", "numpy")


class _Session:
    """Answers the C++ side, which leads the check."""

    def __init__(
        self,
        job: Job,
        reference: Callable[..., Any],
        where: Callable[..., bool] | None,
        grad: bool,
        spawns: bool,
    ) -> None:
        self._job, self._reference, self._where = job, reference, where
        self._grad, self._spawns = grad, spawns
        self.cause: Exception | None = None
        try:
            importlib.import_module(job.arrays)
        except ImportError as error:
            raise SpecError(
                f"{job.arrays} is not installed; install it, or choose the other with arrays="
            ) from error
        if job.device.startswith("cuda") and not sys.modules["torch"].cuda.is_available():
            raise SpecError(f"device is {job.device!r}, and PyTorch finds no GPU")
        self._tracer = importlib.import_module(f"strain.checking.{job.arrays}_trace")
        named = list(inspect.signature(where).parameters.values()) if where else []
        takes_all = any(each.kind is each.VAR_KEYWORD for each in named)
        self._where_takes = job.size_names if takes_all else [each.name for each in named]
        for name in set(self._where_takes).difference(job.size_names):
            raise SpecError(f"`where` takes '{name}', which no shape has")

    def answer(self, task: int, numbers: Iterator[int]) -> Answer:
        if task == Task.TRACE:
            return self._trace(bool(next(numbers)), numbers)
        if task == Task.ADMIT and self._where is not None:
            sizes = dict(zip(self._job.size_names, numbers, strict=True))
            try:
                is_admitted = self._where(**{name: sizes[name] for name in self._where_takes})
            except ZeroDivisionError:
                is_admitted = False
            return Answer.DONE if is_admitted else Answer.NO
        if task == Task.LAUNCH:
            native.say(str((server.spawn if self._spawns else server.fork)(self._job, *numbers)))
        return Answer.DONE

    def _trace(self, is_careful: bool, numbers: Iterator[int]) -> Answer:
        scalars = self._job.take_scalars(numbers)
        inputs = dict(zip(self._job.tensor_names(), native.tensors_in(numbers), strict=False))
        self.cause = None
        try:
            with warnings.catch_warnings(action="ignore"):
                traced = self._tracer.trace(
                    self._job,
                    self._reference,
                    scalars,
                    inputs,
                    grad=self._grad,
                    is_careful=is_careful,
                )
        except Untraceable as error:
            raise SpecError(str(error)) from None
        except TooLong:
            return Answer.NO
        except Exception as error:
            self.cause = error
            native.say(native.describe_error(error))
            return Answer.REFUSED
        for text in (traced.text, *traced.results):
            native.say(text)
        for name, value in traced.values if is_careful else ():
            self._tracer.give(name, value)
        return Answer.DONE


def _name_and_import(kernel: Any, caller: FrameType) -> tuple[str, str]:
    """What a test calls the kernel, and the line that gives it that name."""
    name, module = getattr(kernel, "__name__", ""), getattr(kernel, "__module__", None) or ""
    is_importable = module != "__main__" and all(map(str.isidentifier, module.split(".")))
    if (
        is_importable
        and spec.is_plain_name(name)
        and vars(sys.modules.get(module, sys)).get(name) is kernel
    ):
        return name, f"from {module} import {name}"
    # A wrapper, such as that of torch.compile, has taken its name from another function.
    if (
        inspect.isfunction(kernel)
        and spec.is_plain_name(name)
        and not hasattr(kernel, "__wrapped__")
    ):
        return name, f"# `{name}` is the function that was checked."
    variables = {**caller.f_globals, **caller.f_locals}
    names = (key for key, value in variables.items() if value is kernel and spec.is_plain_name(key))
    name = next(names, "kernel")
    return name, f"# `{name}` is the function that was checked."


def _check_arity(role: str, function: Callable[..., Any], count: int) -> None:
    if inspect.isfunction(function):
        try:
            inspect.signature(function, follow_wrapped=False).bind(*[None] * count)
        except TypeError as error:
            raise SpecError(
                f"the spec gives the {role} {count} of its arguments: {error}"
            ) from None


def _size_names(tensors: Sequence[Json]) -> list[str]:
    words = [word for each in tensors for word in (*each.get("dims", ()), each.get("below", ""))]
    return sorted(set(re.findall(r"\b[A-Za-z_]\w*", " ".join(words), re.ASCII)))


def _refuse_conflicts(
    parameters: Sequence[spec.Parameter],
    tensors: Sequence[Json],
    dtypes: Sequence[str],
    arrays: str,
    grad: bool,
    device: str,
) -> None:
    every_dtype = [*dtypes, *(dtype for each in tensors for dtype in each["dtypes"])]
    conflicts = {
        "NumPy has no gradients, no devices and no bf16": arrays == "numpy"
        and (grad or device != "cpu" or "bf16" in every_dtype),
        "gradients cannot be checked through an Out": grad
        and any(isinstance(each, Out) for each in parameters),
        "a Scalar has no choices": any(
            isinstance(each, Scalar) and not each.choices for each in parameters
        ),
        f"device is {device!r}; choose 'cpu' or 'cuda'": not re.fullmatch(
            r"(cpu|cuda)(:\d+)?", device
        ),
    }
    for message in filter(conflicts.get, conflicts):
        raise SpecError(message)


def check(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    arguments: Sequence[Any],
    *,
    dtypes: Sequence[Any] = ("f32",),
    time: float = 10,
    sizes: Mapping[str, Any] | None = None,
    where: Callable[..., bool] | None = None,
    layout: Layout = "any",
    align: int = 1,
    finite: bool = False,
    grad: bool = False,
    promises: Mapping[str, float] | None = None,
    arrays: Literal["torch", "numpy"] = "torch",
    device: str = "cpu",
    strict: bool = False,
    timeout: float | None = None,
    seed: int | None = None,
    save: str | os.PathLike[str] | None = ".strain",
    spawn: bool = False,
) -> Report:
    """Checks `kernel` against `reference` for `time` seconds. docs/check.md is the manual.

    `arguments` has a shape such as "b n" for each tensor: a word is a size that Strain chooses.
    Raises Finding if the kernel is wrong, Inconclusive if too little could be judged, and SpecError
    if the spec or the reference is at fault.
    """
    __tracebackhide__ = True
    if not callable(kernel) or not callable(reference) or isinstance(arguments, str):
        raise SpecError('call it as strain.check(kernel, reference, ["b n", "n"])')
    caller = sys._getframe(1)
    listed = [spec.parameter_of(each) for each in arguments]
    parameters = dict(zip(spec.names_for(listed, reference), listed, strict=True))
    tensors = [
        spec.describe_tensor(name, each)
        for name, each in parameters.items()
        if not isinstance(each, Scalar)
    ]
    _check_arity("kernel", kernel, len(listed))
    _check_arity("reference", reference, sum(not isinstance(each, Out) for each in listed))
    device = str(device)
    _refuse_conflicts(listed, tensors, spec.dtype_names(dtypes), arrays, grad, device)
    language = spec.choice_of("arrays", arrays, _LANGUAGES[1:]) + 1
    job = Job(kernel, parameters, arrays, "" if device == "cpu" else device, _size_names(tensors))
    name, source = _name_and_import(kernel, caller)
    # A compiler may take this long over a new shape.
    may_compile = "triton" in sys.modules or hasattr(kernel, "_torchdynamo_orig_callable")
    test = os.environ.get("PYTEST_CURRENT_TEST", caller.f_code.co_qualname)
    shapes = [each.get("dims") for each in tensors]
    described = {
        "dtypes": spec.dtype_names(dtypes),
        "sizes": {key: spec.describe_size(key, each) for key, each in (sizes or {}).items()},
        "tensors": tensors,
        "scalars": {
            key: [spec.source_of(choice) for choice in each.choices]
            for key, each in parameters.items()
            if isinstance(each, Scalar)
        },
        "parameters": list(parameters),
        "has_where": where is not None,
        "layouts": spec.choice_of("layout", layout, spec.LAYOUTS),
        "alignment": align,
        "finite": bool(finite),
        "grad": bool(grad),
        "promises": {key: float(value) for key, value in (promises or {}).items()},
        "strict": bool(strict),
        "seconds": time,
        "timeout": (60 if may_compile else 10) if timeout is None else timeout,
        **({} if seed is None else {"seed": seed}),
        "folder": "" if save is None else os.fspath(save),
        "name": name,
        "kernel_source": source,
        "language": language,
        "device": job.device,
        "identity": repr([test, getattr(kernel, "__qualname__", name), shapes]),
    }
    session = _Session(job, reference, where, grad, spawn or device.startswith("cuda"))
    answerer = native.Answerer(session.answer)
    outcome = json.loads(
        native.library().strain_check_run(json.dumps(described).encode(), answerer.callback)
    )
    if answerer.error is not None:
        error = answerer.error
        raise error.with_traceback(None) if isinstance(error, SpecError) else error
    kind, text = outcome.pop("kind"), outcome.pop("text")
    if kind == "report":
        return Report(text, **outcome)
    if kind == "finding":
        finding = Finding(text)
        vars(finding).update(outcome)
        raise finding
    errors = {"inconclusive": Inconclusive, "spec": SpecError, "error": RuntimeError}
    raise errors[kind](text) from (session.cause if "the reference fails" in text else None)
