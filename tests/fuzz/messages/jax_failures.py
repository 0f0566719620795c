"""Makes JAX and XLA print each of their common messages."""

import jax
from jax import Array, lax
from jax import numpy as jnp
from jax.numpy import ones
from transcript import print_exceptions


def leak_tracer() -> None:
    kept: list[Array] = []
    jax.jit(kept.append)(1.0)
    jnp.sin(kept[0])


def use_donated() -> None:
    state = ones(4)
    jax.jit(jnp.sin, donate_argnums=0)(state)
    jnp.cos(state)


def detect_nan() -> None:
    with jax.debug_nans(True):
        jnp.log(-ones(1))


print_exceptions(
    [
        ("xla/out-of-memory: terabyte", lambda: jnp.zeros((2**24, 2**24)).block_until_ready()),
        ("xla/traced-value: branch", lambda: jax.jit(lambda x: 1 if x > 0 else 0)(1.0)),
        ("xla/traced-value: NumPy", lambda: jax.jit(lambda x: x.__array__())(1.0)),
        ("xla/traced-value: shape", lambda: jax.jit(jnp.zeros)(3)),
        ("xla/traced-value: mask", lambda: jax.jit(lambda x: x[x > 0])(ones(2))),
        ("xla/traced-value", lambda: jax.jit(lambda x: float(x))(1.0)),
        ("xla/leaked-tracer: outlived", leak_tracer),
        ("xla/shapes", lambda: ones(3) + ones(4)),
        ("xla/shapes", lambda: ones((2, 3)) + ones(4)),
        ("xla/shapes", lambda: ones((2, 3)) @ ones((4, 5))),
        ("xla/shapes", lambda: ones(6).reshape(4, 2)),
        ("xla/loop-carry", lambda: lax.scan(lambda c, x: (c + x, x), 0.0, ones((2, 3)))),
        ("xla/loop-carry", lambda: lax.cond(True, lambda: ones(2), lambda: ones(3))),
        ("xla/deleted-buffer", use_donated),
        ("xla/nan", detect_nan),
        ("xla/no-backend", lambda: jax.devices("cuda")),
    ]
)
