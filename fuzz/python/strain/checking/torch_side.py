"""Calls a kernel on PyTorch's tensors, and guards the tensors that it allocates."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from strain.checking import native
from strain.checking.job import Job, flatten
from strain.checking.native import Answer, Passed, Use

_LEAST_MARGIN = 16 << 10
_LONGEST_MARGIN = 1 << 20


def host_tensor(passed: Passed) -> Any:
    """Over Strain's own memory."""
    dtype = getattr(torch, passed.dtype)
    # frombuffer takes no empty buffer.
    memory = native.memory_at(passed.storage, passed.storage_bytes or dtype.itemsize)
    flat = torch.frombuffer(memory, dtype=dtype)
    return flat.data.set_(flat.untyped_storage(), passed.offset, passed.shape, passed.strides)


def give(name: str, tensor: Any, is_gradient: bool = False) -> None:
    if not isinstance(tensor, torch.Tensor):
        return native.give(
            name,
            "" if tensor is None else f"no tensor, but a {type(tensor).__name__}",
            (),
            0,
            0,
            is_gradient,
        )
    dense = tensor.detach().to_dense().resolve_neg().cpu().contiguous()
    dtype = str(dense.dtype).removeprefix("torch.")
    native.give(name, dtype, dense.shape, dense.data_ptr(), dense.nbytes, is_gradient)


class Allocations:
    """Takes the place of `empty` in the dispatcher, which C++ extensions go through too."""

    def __init__(self, device: str) -> None:
        self.filler: int | None = None
        self._made: list[tuple[Any, Any, int]] = []
        self._nothing = torch.empty(0, dtype=torch.uint8, device=device)
        self._library = torch.library.Library("aten", "IMPL")
        skip = torch.compiler.disable if "torch._dynamo" in sys.modules else lambda each: each
        key = self._nothing.device.type.upper()
        self._library.impl("empty.memory_format", skip(self._empty), key)
        self._library.impl("empty_strided", skip(self._empty_strided), key)

    def _empty(self, size: Sequence[int], memory_format: Any = None, **options: Any) -> Any:
        order = list(range(len(size)))
        if memory_format in (torch.channels_last, torch.channels_last_3d):
            order.append(order.pop(1))
        strides, stride = [0] * len(size), 1
        for dim in reversed(order):
            strides[dim], stride = stride, stride * max(size[dim], 1)
        return self._empty_strided(size, strides, **options)

    def _empty_strided(self, size: Sequence[int], stride: Sequence[int], **options: Any) -> Any:
        if any(length < 0 for length in size):
            raise RuntimeError(f"Trying to create tensor with negative dimension: {list(size)}")
        dtype = options.get("dtype") or torch.get_default_dtype()
        used = _span(size, stride, 0) * dtype.itemsize
        # PyTorch's own ops start many a result empty, and then resize it.
        is_guarded = self.filler is not None and used > 0
        margin = min(max(used, _LEAST_MARGIN), _LONGEST_MARGIN) if is_guarded else 0
        storage = torch.UntypedStorage(used + margin, device=options.get("device") or "cpu")
        nothing = self._nothing.to(storage.device)
        tensor = nothing.view(dtype).data.set_(storage, 0, size, stride)
        if is_guarded:
            self._made.append((tensor, nothing.data.set_(storage).fill_(self.filler), used))
        return tensor

    def forget(self) -> None:
        self.filler, self._made = None, []

    def take_overrun(self) -> str | None:
        """Ends the guarding, and says which margin has been written, if any has."""
        filler, made = self.filler, self._made
        self.forget()
        for tensor, raw, used in made:
            # It may have been resized into its margin since.
            now = _span(tensor.shape, tensor.stride(), tensor.storage_offset()) * tensor.itemsize
            margin = raw[max(used, now) :]
            if margin.ne(filler).any():
                beyond = int(margin.ne(filler).nonzero()[-1]) // tensor.itemsize + 1
                return f"up to {beyond} past the end of a new tensor of shape {list(tensor.shape)}"
        return None


def _span(shape: Sequence[int], strides: Sequence[int], offset: int) -> int:
    if 0 in shape:
        return 0
    return offset + 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))


def _prepare_compiler() -> None:
    # A pool of compile workers does not survive a fork.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if "torch._inductor.config" in sys.modules:
        torch._inductor.config.compile_threads = 1
    if "torch._dynamo" in sys.modules:
        # Past these limits, Dynamo would run the function eagerly, and nothing would be checked.
        torch._dynamo.config.cache_size_limit = sys.maxsize
        torch._dynamo.config.accumulated_cache_size_limit = sys.maxsize


class TorchSide:
    def __init__(self, job: Job, threads: int | None) -> None:
        self._job = job
        self._names = job.tensor_names()
        if threads is not None:
            torch.set_num_threads(threads)
        _prepare_compiler()
        self._allocations = Allocations(job.device or "cpu")

    def call(
        self, scalars: Mapping[str, Any], passed: Sequence[Passed], filler: int | None
    ) -> Answer:
        regions: list[tuple[Any, Any]] = []
        tensors = [
            self._on_device(each, regions) if self._job.device else host_tensor(each)
            for each in passed
        ]
        self._allocations.filler = filler
        try:
            results, gradients = self._run(scalars, passed, tensors)
            # A fault on the device is raised here at the latest.
            for host, device in regions:
                host.copy_(device)
        except BaseException as error:
            self._allocations.forget()
            native.say(native.describe_error(error))
            return Answer.REFUSED
        if overrun := self._allocations.take_overrun():
            native.say(overrun)
            return Answer.OVERRAN
        for name, result in results:
            give(name, result)
        for name, gradient in gradients:
            give(f"{name}.grad", gradient, is_gradient=True)
        return Answer.DONE

    def _on_device(self, passed: Passed, regions: list[tuple[Any, Any]]) -> Any:
        dtype = getattr(torch, passed.dtype)
        host = torch.frombuffer(
            native.memory_at(passed.region, passed.region_bytes), dtype=torch.uint8
        )
        device = host.to(self._job.device, copy=True)
        regions.append((host, device))
        offset = (passed.storage - passed.region) // dtype.itemsize + passed.offset
        return device.view(dtype).data.set_(
            device.untyped_storage(), offset, passed.shape, passed.strides
        )

    def _run(
        self, scalars: Mapping[str, Any], passed: Sequence[Passed], tensors: Sequence[Any]
    ) -> tuple[list[tuple[str, Any]], list[tuple[str, Any]]]:
        uses = list(zip(passed, tensors, strict=True))
        named = dict(zip(self._names, tensors, strict=False))
        leaves = {
            name: tensor.requires_grad_()
            for name, (each, tensor) in zip(self._names, uses, strict=False)
            if each.use == Use.LEAF
        }
        own = {id(tensor) for each, tensor in uses if each.use in (Use.WRITTEN, Use.OUTPUT)}
        returned = flatten(self._job.kernel(*self._job.arguments({**named, **scalars})))
        results = [(name, result) for name, result in returned if id(result) not in own]
        cotangents = [(each.result, tensor) for each, tensor in uses if each.use == Use.COTANGENT]
        # A result of the wrong form is a finding of its own.
        fits = all(
            index < len(results) and getattr(results[index][1], "shape", None) == tensor.shape
            for index, tensor in cotangents
        )
        if not cotangents or not fits:
            return results, []
        roots = [results[index][1] for index, _ in cotangents]
        weights = [tensor for _, tensor in cotangents]
        gradients = torch.autograd.grad(roots, list(leaves.values()), weights, allow_unused=True)
        return results, list(zip(leaves, gradients, strict=True))
