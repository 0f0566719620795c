"""Each op as a call of JAX, with the helpers of jax_head.py."""

from typing import NamedTuple

from strain.call import Call, Row, Unsupported, literal
from strain.engines import arrays
from strain.engines.array_rows import ArrayRows, along, dim_of, dims_of, result_of, subscript_of

DTYPES = {
    **arrays.DTYPES,
    **arrays.SMALL_INTEGERS,
    "bf16": "jnp.bfloat16",
    "f8e4m3": "jnp.float8_e4m3fn",
    "f8e5m2": "jnp.float8_e5m2",
}

_ELEMENTWISE = {
    "relu": "jax.nn.relu",
    "sigmoid": "jax.nn.sigmoid",
    "rsqrt": "jax.lax.rsqrt",
    "erf": "jax.lax.erf",
    "erfc": "jax.lax.erfc",
    "silu": "jax.nn.silu",
    "mish": "jax.nn.mish",
    "selu": "jax.nn.selu",
    "logsigmoid": "jax.nn.log_sigmoid",
    "hardsigmoid": "jax.nn.hard_sigmoid",
    "hardswish": "jax.nn.hard_swish",
}
_CONVOLUTIONS = [f"conv{kind}{dims}d" for kind in ("", "_transpose") for dims in (1, 2, 3)]
_UPDATES = {"sum": "add", "prod": "multiply", "amax": "max", "amin": "min"}
# An integer exponent asks JAX for repeated multiplication, whose error grows with it.
_MOST_FACTORS = 3


def _per_dim(call: Call, key: str, default: tuple[int, ...] = (1,)) -> tuple[int, ...]:
    """For an op whose name ends in its number of dims."""
    given = call.attributes.get(key, default)
    values = (given,) if isinstance(given, int) else tuple(given)
    return values * int(call.op[-2]) if len(values) == 1 else values


class _Pool(NamedTuple):
    """The arguments of `reduce_window`, for the last two dims."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...]

    @classmethod
    def of(cls, call: Call) -> "_Pool":
        """`ceil_mode` becomes more padding at the end."""
        window, dilation = _per_dim(call, "kernel_size"), _per_dim(call, "dilation")
        strides = _per_dim(call, "stride", window)
        padding = []
        for k, pad in enumerate(_per_dim(call, "padding")):
            last_start = (result_of(call).shape[k - 2] - 1) * strides[k] - pad
            overhang = last_start + (window[k] - 1) * dilation[k] + 1 - call[0].shape[k - 2]
            padding.append((pad, max(pad, overhang)))
        return cls(window, strides, tuple(padding), dilation)

    def reduce(self, x: str, rank: int, start: str, how: str) -> str:
        ones, zeros = (1,) * (rank - 2), ((0, 0),) * (rank - 2)
        geometry = f"{ones + self.window}, {ones + self.strides}, {zeros + self.padding}"
        if self.dilation != (1, 1):
            geometry += f", window_dilation={ones + self.dilation}"
        return f"jax.lax.reduce_window({x}, {start}, jax.lax.{how}, {geometry})"


class _Rows(ArrayRows):
    def table(self) -> dict[str, Row]:
        own = """gelu masked_fill logsumexp sort topk index_add layer_norm max_pool2d
            avg_pool2d softplus hardtanh logcumsumexp index_put batch_norm interpolate
            scaled_dot_product_attention solve_triangular"""
        return {
            **super().table(),
            **{op: getattr(self, op) for op in own.split()},
            **dict.fromkeys(_ELEMENTWISE, self.elementwise),
            **dict.fromkeys(("softmax", "log_softmax"), self.softmax),
            **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), self.scatter),
            **dict.fromkeys(_CONVOLUTIONS, self.convolution),
            "leaky_relu": "jax.nn.leaky_relu({0}, {negative_slope})",
            "elu": "jax.nn.elu({0}, {alpha})",
            "glu": "jax.nn.glu({0}, {dim})",
            "rope": "rope({0}, {offset}, {base}, {interleaved})",
            "masked_select": "jnp.extract({1}, {0}, size={count})",
            "nonzero": "jnp.argwhere({0}, size={count})",
            "cholesky": "jnp.linalg.cholesky({0}, symmetrize_input=False)",
            "eigh": "jnp.linalg.eigh({0}, symmetrize_input=False)",
            "pow": self.power,
            "clone": "jnp.copy({0})",
            "detach": "jax.lax.stop_gradient({0})",
        }

    def number(self, call: Call, key: str) -> str:
        """Python's numbers are weakly typed, and so take the dtype of the array beside them."""
        value = call.attributes[key]
        if call.compute == "bool":
            return literal(bool(value))
        return literal(value if "f" in call.compute and isinstance(value, float) else int(value))

    def scaled(self, call: Call, key: str, text: str) -> str:
        if call.attributes.get(key, 1) == 1:
            return text
        return f"jnp.multiply({super().number(call, key)}, {text})"

    def elementwise(self, call: Call) -> str:
        return f"{_ELEMENTWISE[call.op]}({self.cast(call)})"

    def gelu(self, call: Call) -> str:
        return f"jax.nn.gelu({call[0]}, approximate={call.attributes['approximate'] == 'tanh'})"

    def power(self, call: Call) -> str:
        if len(call.operands) == 2 and call.compute.startswith("i"):
            return f"signed_power({self.cast(call)}, {self.second(call)})"
        exponent = call.attributes.get("exponent", 0)
        if "f" in call.compute and abs(exponent) > _MOST_FACTORS:
            return self.function("power", call, self.cast(call), literal(float(exponent)))
        if "f" not in call.compute and exponent < 0:
            raise Unsupported("an integer has no negative power")
        return self.binary(call)

    def truncated_quotient(self, call: Call) -> str:
        if "f" in call.compute:
            return super().truncated_quotient(call)
        divisor = self.second(call) if len(call.operands) == 2 else super().number(call, "other")
        return f"jax.lax.div(*jnp.broadcast_arrays({self.cast(call)}, {divisor}))"

    def masked_fill(self, call: Call) -> str:
        return f"jnp.where({call[1]}, {self.number(call, 'value')}, {call[0]})"

    def logsumexp(self, call: Call) -> str:
        arguments = filter(None, (self.cast(call), self.axes(call)))
        return f"jax.nn.logsumexp({', '.join(arguments)})"

    def softmax(self, call: Call) -> str:
        return f"jax.nn.{call.op}({self.cast(call)}, {dim_of(call) if dims_of(call) else None})"

    def sort(self, call: Call) -> str:
        options = call.fill("stable={stable}, descending={descending}", DTYPES)
        return f"sorted_with_indices({call[0]}, {dim_of(call)}, {options})"

    def topk(self, call: Call) -> str:
        if not call.attributes["largest"]:
            raise Unsupported("top_k gives the largest only")
        return f"top_k({call[0]}, {call.attributes['k']}, {dim_of(call)})"

    def extreme_with_index(self, call: Call) -> str:
        """`max` itself would share the gradient among ties."""
        return (
            f"picked_by(jnp.arg{call.op}, {call[0]}, {dim_of(call)}, {call.attributes['keepdim']})"
        )

    def index_add(self, call: Call) -> str:
        index = call[1].name if call[1].rank == 1 else f"{call[1]}.reshape(1)"
        source = self.scaled(call, "alpha", call[2].name)
        return f"{call[0]}.at{along(dim_of(call), index)}.add({source})"

    def scatter(self, call: Call) -> str:
        dim, index = dim_of(call), call[1]
        reduce = call.attributes.get("reduce", "sum")
        if reduce not in _UPDATES or not call.attributes.get("include_self", True):
            raise Unsupported("an update includes the array's own element, and there is no mean")
        if len(call.operands) == 2:
            source = self.number(call, "value")
        elif call[2].shape == index.shape:
            source = call[2].name
        else:
            source = f"{call[2]}[{', '.join(f':{size}' for size in index.shape)}]"
        update = "set" if call.op == "scatter" else _UPDATES[reduce]
        return f"{call[0]}.at[places_along({index}, {dim})].{update}({source})"

    def layer_norm(self, call: Call) -> str:
        axes = tuple(range(-len(call.attributes["normalized_shape"]), 0))
        options = call.fill('epsilon={eps}, algorithm="stable"', DTYPES)
        affine = "".join(f" {sign} {x}" for sign, x in zip("*+", call.operands[1:], strict=False))
        return f"jax.nn.standardize({call[0]}, {axes}, {options}){affine}"

    def softplus(self, call: Call) -> str:
        if call.attributes["beta"] != 1:
            raise Unsupported("softplus has no beta")
        return f"jax.nn.softplus({call[0]})"

    def hardtanh(self, call: Call) -> str:
        if (call.attributes["min_val"], call.attributes["max_val"]) != (-1, 1):
            raise Unsupported("hard_tanh has no bounds to choose")
        return f"jax.nn.hard_tanh({call[0]})"

    def logcumsumexp(self, call: Call) -> str:
        return f"jax.lax.cumlogsumexp({call[0]}, {dim_of(call)})"

    def index_put(self, call: Call) -> str:
        update = "add" if call.attributes["accumulate"] else "set"
        return f"{call[0]}.at{subscript_of(call, call.operands[1:-1])}.{update}({call[-1]})"

    def embedding(self, call: Call) -> str:
        if call.attributes["padding_idx"] != -1:
            raise Unsupported("take has no row without a gradient")
        return super().embedding(call)

    def searchsorted(self, call: Call) -> str:
        return f"{super().searchsorted(call)}.astype(np.int64)"

    def batch_norm(self, call: Call) -> str:
        axes = (0, *range(2, call[0].rank))
        weight, bias, *known = (f"jnp.expand_dims({each}, {axes})" for each in call.operands[1:])
        options = [f"epsilon={literal(call.attributes['eps'])}", 'algorithm="stable"']
        arguments = ", ".join([call[0].name, str(axes), *known, *options])
        return f"jax.nn.standardize({arguments}) * {weight} + {bias}"

    def interpolate(self, call: Call) -> str:
        mode = call.attributes["mode"]
        if mode == "nearest" or call.attributes["align_corners"]:
            raise Unsupported("resize places each element at its centre")
        method = "linear" if mode == "bilinear" else "nearest"
        return f'jax.image.resize({call[0]}, {result_of(call).shape}, "{method}", antialias=False)'

    def scaled_dot_product_attention(self, call: Call) -> str:
        if call[2].shape != call[1].shape or call.compute == "f64":
            raise Unsupported("the values are as deep as the keys, and the softmax is in f32")
        arguments = [f"{each}.swapaxes(1, 2)" for each in call.operands[:3]]
        for mask in call.operands[3:]:
            arguments.append(f"{'mask' if mask.dtype == 'bool' else 'bias'}={mask}")
        arguments += [
            f"{key}={call.attributes[key]}"
            for key in ("scale", "is_causal")
            if key in call.attributes
        ]
        return f"jax.nn.dot_product_attention({', '.join(arguments)}).swapaxes(1, 2)"

    def solve_triangular(self, call: Call) -> str:
        options = "left_side=True, lower=not {upper}, unit_diagonal={unitriangular}"
        return call.fill("jax.lax.linalg.triangular_solve({0}, {1}, " + options + ")", DTYPES)

    def convolution(self, call: Call) -> str:
        dims, groups = call[1].rank - 2, call.attributes["groups"]
        stride, dilation = _per_dim(call, "stride"), _per_dim(call, "dilation")
        padding = [(pad, pad) for pad in _per_dim(call, "padding")]
        is_batch = call[0].rank == call[1].rank
        weight, options = call[1].name, []
        if "transpose" in call.op:
            if groups != 1:
                raise Unsupported("a transposed convolution has no groups")
            for k, extra in enumerate(_per_dim(call, "output_padding")):
                reach = dilation[k] * (call[1].shape[k + 2] - 1) - padding[k][0]
                padding[k] = (reach, reach + extra)
            weight = f"jnp.flip({weight}, {tuple(range(2, dims + 2))}).swapaxes(0, 1)"
            options, stride = [f"lhs_dilation={stride}"], (1,) * dims
        if set(dilation) != {1}:
            options.append(f"rhs_dilation={dilation}")
        if groups != 1:
            options.append(f"feature_group_count={groups}")
        arguments = [
            call[0].name if is_batch else f"{call[0]}[None]",
            weight,
            str(stride),
            str(padding),
            *options,
        ]
        text = f"jax.lax.conv_general_dilated({', '.join(arguments)}){'' if is_batch else '[0]'}"
        return text if len(call.operands) == 2 else f"{text} + {call[2]}[:{', None' * dims}]"

    def max_pool2d(self, call: Call) -> str:
        return _Pool.of(call).reduce(call[0].name, call[0].rank, "-np.inf", "max")

    def avg_pool2d(self, call: Call) -> str:
        pool, x = _Pool.of(call), call[0]
        total = pool.reduce(x.name, x.rank, "0.0", "add")
        pads = _per_dim(call, "padding") if call.attributes["count_include_pad"] else (0, 0)
        # What is left of the padding is not counted.
        rest = [(low - n, high - n) for (low, high), n in zip(pool.padding, pads, strict=True)]
        if rest == [(0, 0), (0, 0)]:
            return f"{total} / {pool.window[0] * pool.window[1]}"
        counted = tuple(size + 2 * pad for size, pad in zip(x.shape[-2:], pads, strict=True))
        ones = f"jnp.ones({counted}, {DTYPES[x.dtype]})"
        return f"{total} / {pool._replace(padding=tuple(rest)).reduce(ones, 2, '0.0', 'add')}"


OPS = _Rows("jnp", DTYPES).table()
