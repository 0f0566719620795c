"""The rows that NumPy and `jax.numpy` share. They convert operands as PyTorch's rules do."""

from collections.abc import Mapping

from strain.call import Call, Operand, Row, Unsupported, literal

UNARY = {
    **{op: op for op in "abs floor ceil sign exp expm1 log log1p sqrt sin cos tanh".split()},
    "neg": "negative",
    "round": "round",
    "reciprocal": "reciprocal",
    "atan": "arctan",
}
BINARY = {
    **{op: op for op in "floor_divide remainder fmod minimum maximum".split()},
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
            var cumsum matmul gather index_select"""
        return {
            **{op: getattr(self, op) for op in own.split()},
            **dict.fromkeys(UNARY, self.unary),
            **dict.fromkeys(BINARY, self.binary),
            **dict.fromkeys(REDUCTIONS, self.reduction),
            **dict.fromkeys(("argmax", "argmin"), self.index_of_extreme),
            **dict.fromkeys(("cat", "stack"), self.join),
            **dict.fromkeys(("tril", "triu"), self.triangle),
            **dict.fromkeys(("mm", "bmm"), self.matmul),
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
        return ", ".join([*words, "keepdims=True"] if call.attributes["keepdim"] else words)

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
        return self.function("var", call, call[0], self.axes(call), f"ddof={literal(ddof)}")

    def cumsum(self, call: Call) -> str:
        return self.function("cumsum", call, self.cast(call), dim_of(call))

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
