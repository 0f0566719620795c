"""The start of every program on JAX, and of its reproducer."""

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)

Function = Callable[..., Any]


def op_by_op(function: Function) -> Function:
    return lambda *arrays: function(*map(jax.device_put, arrays))


def jit_with_constants(function: Function) -> Function:
    return lambda *arrays: jax.jit(lambda: function(*map(jnp.asarray, arrays)))()


def jit_with_donation(function: Function) -> Function:
    jitted = jax.jit(lambda arrays: function(*arrays), donate_argnums=0)
    # The first transfer may borrow NumPy's memory, which XLA would not reuse. The second copies it.
    return lambda *arrays: jitted(jax.device_put(jax.device_put(arrays), may_alias=False))


def jit_on_threads(function: Function) -> Function:
    """Three callers start together. It gives a result that differs, if one does."""
    jitted = jax.jit(function)
    gate = threading.Barrier(3)

    def bytes_of(result: Any) -> list[bytes]:
        return [np.asarray(each).tobytes() for each in jax.tree.leaves(result)]

    def call(arrays: Sequence[Any]) -> Any:
        gate.wait()
        return jax.block_until_ready(jitted(*arrays))

    def run(*arrays: Any) -> Any:
        with concurrent.futures.ThreadPoolExecutor(gate.parties) as pool:
            results = list(pool.map(call, [arrays] * gate.parties))
        alone = bytes_of(jitted(*arrays))
        return max(results, key=lambda result: bytes_of(result) != alone)

    return run


class Tracked(np.ndarray):  # type: ignore[misc]
    """A leaf with its gradient, or a result with the call that made it."""

    grad: Any = None
    origin: Any = None


class Staged:
    """Calls `how(program)`, and notes the call in each result, for `run_backward`."""

    def __init__(self, how: Function, program: Function) -> None:
        self.how, self.program, self.function = how, program, how(program)
        self.pullbacks: dict[int, Function] = {}

    def __call__(self, *inputs: Any) -> list[Tracked]:
        outputs = self.function(*map(np.asarray, inputs))
        results = [np.asarray(each).view(Tracked) for each in outputs]
        for place, result in enumerate(results):
            result.origin = (self, inputs, place)
        return results


def as_leaf(array: Any) -> Tracked:
    leaf: Tracked = array.view(Tracked)
    leaf.grad = np.zeros(array.shape, array.dtype)
    return leaf


def pullback_of(program: Function, place: int, leaves: Sequence[int]) -> Function:
    """Of one result alone: a zero cotangent for another would turn its infinite slope into NaN."""

    def pullback(seed: Any, *inputs: Any) -> Any:
        def root_of(varied: dict[int, Any]) -> Any:
            return program(*(varied.get(k, each) for k, each in enumerate(inputs)))[place]

        return jax.vjp(root_of, {k: inputs[k] for k in leaves})[1](seed)[0]

    return pullback


def run_backward(root: Tracked, cotangent: Any) -> None:
    seed = np.ones(root.shape, root.dtype) if cotangent is None else np.asarray(cotangent)
    if root.origin is None:
        root.grad += seed
        return
    staged, inputs, place = root.origin
    if place not in staged.pullbacks:
        leaves = [k for k, each in enumerate(inputs) if getattr(each, "grad", None) is not None]
        staged.pullbacks[place] = staged.how(pullback_of(staged.program, place, leaves))
    for k, gradient in staged.pullbacks[place](seed, *map(np.asarray, inputs)).items():
        inputs[k].grad += np.asarray(gradient)


def signed_power(base: Any, exponent: Any) -> Any:
    """JAX leaves a negative power of an integer undefined. Programs truncate it."""
    inverse = jnp.where(jnp.abs(base) == 1, jnp.power(base, exponent & 1), 0)
    return jnp.where(exponent < 0, inverse, jnp.power(base, exponent))


def sorted_with_indices(x: Any, axis: int, **options: bool) -> tuple[Any, Any]:
    return jnp.sort(x, axis, **options), jnp.argsort(x, axis, **options).astype(np.int64)


def top_k(x: Any, k: int, axis: int) -> tuple[Any, Any]:
    values, indices = jax.lax.top_k(x, k, axis=axis)
    return values, indices.astype(np.int64)


def picked_by(find: Any, x: Any, axis: int, keepdims: bool) -> tuple[Any, Any]:
    indices = find(x, axis, keepdims=True)
    values = jnp.take_along_axis(x, indices, axis)
    return (values, indices) if keepdims else (values.squeeze(axis), indices.squeeze(axis))


def places_along(index: Any, axis: int) -> tuple[Any, ...]:
    places = list(jnp.indices(index.shape, sparse=True))
    places[axis] = index
    return tuple(places)


def rope(x: Any, offset: int, base: float, interleaved: bool) -> Any:
    wide = jnp.promote_types(x.dtype, np.float32)
    length, pairs = x.shape[-2], x.shape[-1] // 2
    frequencies = base ** (jnp.arange(pairs, dtype=wide) / -pairs)
    angles = jnp.outer(jnp.arange(offset, offset + length, dtype=wide), frequencies)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else jnp.split(x, 2, -1)
    return jnp.stack((a * cos - b * sin, a * sin + b * cos), -1 if interleaved else -2).reshape(
        x.shape
    )
