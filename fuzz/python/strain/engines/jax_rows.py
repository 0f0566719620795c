"""Each op as a call of JAX, with the helpers of jax_head.py."""

from typing import NamedTuple

from strain.call import Call, Row, Unsupported, literal
from strain.engines import arrays
from strain.engines.array_rows import ArrayRows, along, dim_of, dims_of, result_of

DTYPES = {**arrays.DTYPES, "bf16": "jnp.bfloat16"}

_ELEMENTWISE = {
    "relu": "jax.nn.relu",
    "sigmoid": "jax.nn.sigmoid",
    "rsqrt": "jax.lax.rsqrt",
    "erf": "jax.lax.erf",
}
_UPDATES = {"sum": "add", "prod": "multiply", "amax": "max", "amin": "min"}
# An integer exponent asks JAX for repeated multiplication, whose error grows with it.
_MOST_FACTORS = 3


def _pair(call: Call, key: str, default: tuple[int, ...] = (1, 1)) -> tuple[int, ...]:
    given = call.attributes.get(key, default)
    values = (given,) if isinstance(given, int) else tuple(given)
    return values * 2 if len(values) == 1 else values


class _Pool(NamedTuple):
    """The arguments of `reduce_window`, for the last two dims."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...]

    @classmethod
    def of(cls, call: Call) -> "_Pool":
        """`ceil_mode` becomes more padding at the end."""
        window, dilation = _pair(call, "kernel_size"), _pair(call, "dilation")
        strides = _pair(call, "stride", window)
        padding = []
        for k, pad in enumerate(_pair(call, "padding")):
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
        own = """gelu masked_fill logsumexp sort topk index_add layer_norm conv2d max_pool2d
            avg_pool2d"""
        return {
            **super().table(),
            **{op: getattr(self, op) for op in own.split()},
            **dict.fromkeys(_ELEMENTWISE, self.elementwise),
            **dict.fromkeys(("softmax", "log_softmax"), self.softmax),
            **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), self.scatter),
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
        if len(call.operands) == 2 and call.compute in ("i32", "i64"):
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

    def conv2d(self, call: Call) -> str:
        is_batch = call[0].rank == 4
        padding = tuple((pad, pad) for pad in _pair(call, "padding"))
        arguments = [call[0].name if is_batch else f"{call[0]}[None]", call[1].name]
        arguments += [str(_pair(call, "stride")), str(padding)]
        if _pair(call, "dilation") != (1, 1):
            arguments.append(f"rhs_dilation={_pair(call, 'dilation')}")
        if call.attributes["groups"] != 1:
            arguments.append(f"feature_group_count={call.attributes['groups']}")
        text = f"jax.lax.conv_general_dilated({', '.join(arguments)}){'' if is_batch else '[0]'}"
        return text if len(call.operands) == 2 else f"{text} + {call[2]}[:, None, None]"

    def max_pool2d(self, call: Call) -> str:
        return _Pool.of(call).reduce(call[0].name, call[0].rank, "-np.inf", "max")

    def avg_pool2d(self, call: Call) -> str:
        pool, x = _Pool.of(call), call[0]
        total = pool.reduce(x.name, x.rank, "0.0", "add")
        pads = _pair(call, "padding") if call.attributes["count_include_pad"] else (0, 0)
        # What is left of the padding is not counted.
        rest = [(low - n, high - n) for (low, high), n in zip(pool.padding, pads, strict=True)]
        if rest == [(0, 0), (0, 0)]:
            return f"{total} / {pool.window[0] * pool.window[1]}"
        counted = tuple(size + 2 * pad for size, pad in zip(x.shape[-2:], pads, strict=True))
        ones = f"jnp.ones({counted}, {DTYPES[x.dtype]})"
        return f"{total} / {pool._replace(padding=tuple(rest)).reduce(ones, 2, '0.0', 'add')}"


OPS = _Rows("jnp", DTYPES).table()
