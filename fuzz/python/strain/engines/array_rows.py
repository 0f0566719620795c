"""The rows that NumPy and `jax.numpy` share. They convert operands as PyTorch's rules do."""

from collections.abc import Mapping, Sequence

from strain.call import Call, Operand, Row, Unsupported, literal

UNARY = {
    **{op: op for op in "abs floor ceil sign exp expm1 log log1p sqrt sin cos tanh".split()},
    "neg": "negative",
    "round": "round",
    "reciprocal": "reciprocal",
    **{op: op for op in "tan sinh cosh exp2 log2 log10 square trunc isnan isinf isfinite".split()},
    **{op: "arc" + op[1:] for op in "asin acos atan asinh acosh atanh".split()},
    "logical_not": "logical_not",
    "bitwise_not": "invert",
}
BINARY = {
    **{op: op for op in "floor_divide remainder fmod minimum maximum".split()},
    **{op: op for op in "hypot logaddexp copysign fmax fmin".split()},
    **{kind + op: kind + op for kind in ("logical_", "bitwise_") for op in ("and", "or", "xor")},
    "bitwise_left_shift": "left_shift",
    "bitwise_right_shift": "right_shift",
    "atan2": "arctan2",
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "pow": "power",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "amax": "max", "amin": "min"}
_FACTORIES = {
    "zeros": "{shape}",
    "ones": "{shape}",
    "full": "{shape}, {fill_value}",
    "eye": "{n}, {m}",
    "arange": "{start}, {end}, {step}",
    "linspace": "{start}, {end}, {steps}",
}
_PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def widths_of(call: Call) -> list[tuple[int, int]]:
    """What a `pad` adds before and after each dim."""
    flat = call.attributes["pad"]
    pairs = list(zip(flat[::2], flat[1::2], strict=False))
    return [(0, 0)] * (result_of(call).rank - len(pairs)) + pairs[::-1]


def subscript_of(call: Call, indices: Sequence[Operand]) -> str:
    return along(call.attributes["dim"], ", ".join(map(str, indices)))


def result_of(call: Call) -> Operand:
    if not call.results:
        raise Unsupported("this line is not valid, and has no counterpart")
    return call.results[0]


def dim_of(call: Call, key: str = "dim") -> int:
    """Counted from the front."""
    result_of(call)
    dim = call.attributes[key]
    if call[0].rank == 0:
        raise Unsupported("an array without dims has no axis")
    return int(dim[0] if isinstance(dim, list) else dim) % call[0].rank


def dims_of(call: Call, key: str = "dim") -> tuple[int, ...] | None:
    """None stands for all, as an empty list does in a reduction."""
    dims = call.attributes.get(key, [])
    if call[0].rank == 0 or dims == []:
        return None
    return tuple(dims) if isinstance(dims, list) else (dims,)


def along(dim: int, index: str) -> str:
    """A subscript with `index` for one dim."""
    return f"[{':, ' * dim}{index}]"


def range_of(call: Call) -> range:
    """The indices that a `slice` or a `narrow` keeps."""
    given, whole = call.attributes, range(call[0].shape[dim_of(call)])
    if call.op == "narrow":
        return whole[given["start"] :][: given["length"]]
    return whole[given.get("start") : given.get("end") : given["step"]]


class ArrayRows:
    """Each public method is the row of the op with that name."""

    def __init__(self, module: str, dtypes: Mapping[str, str]) -> None:
        self.xp = module
        self.dtypes = dtypes

    def table(self) -> dict[str, Row]:
        own = """expand permute transpose slice select squeeze chunk diagonal flip roll where clamp
            var cumsum matmul gather index_select nan_to_num ldexp vector_norm count_nonzero pad
            index embedding searchsorted linear"""
        return {
            **{op: getattr(self, op) for op in own.split()},
            **dict.fromkeys(UNARY, self.unary),
            **dict.fromkeys(BINARY, self.binary),
            **dict.fromkeys(REDUCTIONS, self.reduction),
            **dict.fromkeys(("argmax", "argmin"), self.index_of_extreme),
            **dict.fromkeys(("cat", "stack"), self.join),
            **dict.fromkeys(("tril", "triu"), self.triangle),
            **dict.fromkeys(("mm", "bmm"), self.matmul),
            **dict.fromkeys(("any", "all"), self.quantifier),
            **dict.fromkeys(("max", "min"), self.extreme_with_index),
            **dict.fromkeys(_FACTORIES, self.factory),
            **{op: f"{self.xp}.linalg.{op}({{0}})" for op in ("inv", "qr")},
            "det": lambda call: self.function("linalg.det", call, call[0]),
            "solve": self.xp + ".linalg.solve({0}, {1})",
            "svd": self.xp + ".linalg.svd({0}, full_matrices=False)",
            "repeat": self.xp + ".tile({0}, {repeats})",
            "std": self.var,
            "cumprod": self.cumsum,
            "narrow": self.slice,
            "reshape": "{0}.reshape({shape})",
            "unsqueeze": self.xp + ".expand_dims({0}, {dim})",
            "to": "{0}.astype({dtype})",
        }

    def function(self, name: str, call: Call, *arguments: object) -> str:
        """A call of the module's function that gives the line's result."""
        return f"{self.xp}.{name}({', '.join(str(each) for each in arguments if each != '')})"

    def cast(self, call: Call, index: int = 0) -> str:
        tensor = call[index]
        is_right = tensor.dtype == call.compute
        return tensor.name if is_right else f"{tensor}.astype({self.dtypes[call.compute]})"

    def number(self, call: Call, key: str) -> str:
        return f"{self.dtypes[call.compute]}({literal(call.attributes[key])})"

    def scaled(self, call: Call, key: str, text: str) -> str:
        return text if call.attributes.get(key, 1) == 1 else f"{self.number(call, key)} * {text}"

    def second(self, call: Call) -> str:
        if len(call.operands) == 2:
            return self.cast(call, 1)
        return self.number(call, "exponent" if call.op == "pow" else "other")

    def axes(self, call: Call) -> str:
        dims = dims_of(call)
        words = [] if dims is None else [f"axis={dims[0] if len(dims) == 1 else dims}"]
        return ", ".join([*words, "keepdims=True"] if call.attributes.get("keepdim") else words)

    def expand(self, call: Call) -> str:
        return f"{self.xp}.broadcast_to({call[0]}, {result_of(call).shape})"

    def permute(self, call: Call) -> str:
        return f"{self.xp}.transpose({call[0]}, {call.attributes['dims']})"

    def transpose(self, call: Call) -> str:
        return f"{call[0]}.swapaxes({dim_of(call, 'dim0')}, {dim_of(call, 'dim1')})"

    def slice(self, call: Call) -> str:
        kept = range_of(call)
        step = f":{kept.step}" if kept.step > 1 and len(kept) > 1 else ""
        stop = kept.start + 1 if len(kept) == 1 else max(kept.stop, kept.start)
        return f"{call[0]}{along(dim_of(call), f'{kept.start}:{stop}{step}')}"

    def select(self, call: Call) -> str:
        # With the dots, NumPy gives a view even where no dim is left.
        return call[0].name + along(dim_of(call), f"{call.attributes['index']}, ...")

    def squeeze(self, call: Call) -> str:
        shape = call[0].shape
        dims = call.attributes.get("dim", range(len(shape))) if shape else ()
        return f"{call[0]}.squeeze({tuple(dim for dim in dims if shape[dim] == 1)})"

    def chunk(self, call: Call) -> str:
        dim = dim_of(call)
        cuts = [k * call.results[0].shape[dim] for k in range(1, len(call.results))]
        return f"{self.xp}.split({call[0]}, {cuts}, {dim})"

    def diagonal(self, call: Call) -> str:
        if abs(call.attributes["offset"]) >= 2**31:
            raise Unsupported("the offset is a C int")
        return call.fill("{0}.diagonal({offset}, {dim1}, {dim2})", self.dtypes)

    def flip(self, call: Call) -> str:
        if call[0].rank == 0:
            raise Unsupported("an array without dims has no axis")
        return f"{self.xp}.flip({call[0]}, {tuple(call.attributes['dims'])})"

    def roll(self, call: Call) -> str:
        shifts, dims = tuple(call.attributes["shifts"]), dims_of(call, "dims")
        if any(abs(shift) >= 2**62 for shift in shifts):
            raise Unsupported("the shifts are added up in an int64")
        return f"{self.xp}.roll({call[0]}, {shifts}, {dims})"

    def triangle(self, call: Call) -> str:
        limit = max(result_of(call).shape[-2:])
        diagonal = min(max(call.attributes["diagonal"], -limit), limit)
        return f"{self.xp}.{call.op}({call[0]}, {diagonal})"

    def join(self, call: Call) -> str:
        # PyTorch passes over an empty vector among tensors of any rank.
        rank = result_of(call).rank - (call.op == "stack")
        parts = [self.cast(call, k) for k, each in enumerate(call.operands) if each.rank == rank]
        dim = call.attributes["dim"] if result_of(call).shape != (0,) else 0
        name = "concatenate" if call.op == "cat" else "stack"
        return self.function(name, call, f"[{', '.join(parts)}]", dim)

    def unary(self, call: Call) -> str:
        return self.function(UNARY[call.op], call, self.cast(call))

    def binary(self, call: Call) -> str:
        mode = call.attributes.get("rounding_mode", "none")
        if mode == "trunc":
            return self.truncated_quotient(call)
        name = "floor_divide" if mode == "floor" else BINARY[call.op]
        second = self.scaled(call, "alpha", self.second(call))
        return self.function(name, call, self.cast(call), second)

    def truncated_quotient(self, call: Call) -> str:
        if "f" not in call.compute:
            raise Unsupported("there is no integer division that truncates")
        return self.function("trunc", call, f"{self.cast(call)} / {self.second(call)}")

    def where(self, call: Call) -> str:
        return f"{self.xp}.where({call[0]}, {self.cast(call, 1)}, {self.cast(call, 2)})"

    def clamp(self, call: Call) -> str:
        bounds = (
            self.number(call, key) if key in call.attributes else None for key in ("min", "max")
        )
        return self.function("clip", call, self.cast(call), *bounds)

    def reduction(self, call: Call) -> str:
        return self.function(REDUCTIONS[call.op], call, self.cast(call), self.axes(call))

    def var(self, call: Call) -> str:
        ddof = call.attributes.get("correction", int(call.attributes["unbiased"]))
        return self.function(call.op, call, call[0], self.axes(call), f"ddof={literal(ddof)}")

    def cumsum(self, call: Call) -> str:
        return self.function(call.op, call, self.cast(call), dim_of(call))

    def index_of_extreme(self, call: Call) -> str:
        return self.function(call.op, call, call[0], self.axes(call))

    def matmul(self, call: Call) -> str:
        return self.function("matmul", call, call[0], call[1])

    def gather(self, call: Call) -> str:
        dim, index = dim_of(call), call[1]
        if index.rank != call[0].rank:
            raise Unsupported("the index needs the rank of the array")
        ends = (":" if k == dim else f":{size}" for k, size in enumerate(index.shape))
        fits = all(k == dim or size == call[0].shape[k] for k, size in enumerate(index.shape))
        source = call[0].name if fits else f"{call[0]}[{', '.join(ends)}]"
        return f"{self.xp}.take_along_axis({source}, {index}, {dim})"

    def index_select(self, call: Call) -> str:
        index = call[1].name if call[1].rank == 1 else f"{call[1]}.reshape(-1)"
        return self.function("take", call, call[0], index, dim_of(call))

    def nan_to_num(self, call: Call) -> str:
        given = (f"{key}={self.number(call, key)}" for key in call.attributes)
        return self.function("nan_to_num", call, call[0], *given)

    def ldexp(self, call: Call) -> str:
        return self.function("ldexp", call, self.cast(call), call[1])

    def vector_norm(self, call: Call) -> str:
        order = f"ord={literal(call.attributes['ord'])}"
        return self.function("linalg.vector_norm", call, call[0], self.axes(call), order)

    def count_nonzero(self, call: Call) -> str:
        return self.function("count_nonzero", call, call[0], self.axes(call))

    def quantifier(self, call: Call) -> str:
        if call[0].dtype == "u8":
            raise Unsupported("only PyTorch gives u8 for u8")
        return self.function(call.op, call, call[0], self.axes(call))

    def extreme_with_index(self, call: Call) -> str:
        names = (call.op, "arg" + call.op)
        return (
            f"({', '.join(self.function(each, call, call[0], self.axes(call)) for each in names)})"
        )

    def factory(self, call: Call) -> str:
        return call.fill(
            f"{self.xp}.{call.op}({_FACTORIES[call.op]}, dtype={{dtype}})", self.dtypes
        )

    def pad(self, call: Call) -> str:
        widths, mode = widths_of(call), call.attributes["mode"]
        if not widths or min(map(min, widths)) < 0:
            raise Unsupported("pad takes a width for some dim, and does not crop")
        if mode != "constant":
            return f'{self.xp}.pad({call[0]}, {widths}, "{_PAD_MODES[mode]}")'
        value = (
            f", constant_values={self.number(call, 'value')}" if "value" in call.attributes else ""
        )
        return f"{self.xp}.pad({call[0]}, {widths}{value})"

    def index(self, call: Call) -> str:
        return call[0].name + subscript_of(call, call.operands[1:])

    def embedding(self, call: Call) -> str:
        return f"{self.xp}.take({call[0]}, {call[1]}, 0)"

    def searchsorted(self, call: Call) -> str:
        if call[0].rank != 1:
            raise Unsupported("it searches one sequence")
        side = '"right"' if call.attributes["right"] else '"left"'
        return self.function("searchsorted", call, call[0], call[1], side)

    def linear(self, call: Call) -> str:
        result_of(call)
        return f"{call[0]} @ {call[1]}.T" + "".join(f" + {bias}" for bias in call.operands[2:])
