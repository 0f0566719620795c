"""One smallest line of each op, with which to ask the runtime whether it has a dtype."""

from strain.call import Call, Operand

_ATTRIBUTES = {
    **dict.fromkeys("dim dim0 dim1 dimension start index offset diagonal".split(), 0),
    **dict.fromkeys("dim2 step length size chunks groups alpha beta value min exponent".split(), 1),
    **dict.fromkeys("shifts normalized_shape kernel_size".split(), [1]),
    **dict.fromkeys("keepdim unbiased largest descending ceil_mode count_include_pad".split(), 1),
    "shape": [1, 1],
    "dims": [0, 1],
    "stride": [1],
    "padding": [0],
    "approximate": "tanh",
    "rounding_mode": "none",
    "reduce": "amax",
    "reduction": "sum",
    "ignore_index": -100,
    "label_smoothing": 0,
    "eps": 1.0,
}
_BINARY = "add sub mul div floor_divide remainder fmod minimum maximum eq ne lt le gt ge".split()
# "x" is a matrix of the dtype, "w" a batch of images, and "m" a mask. "i" and "v" hold indices.
_OPERANDS = {
    **dict.fromkeys([*_BINARY, "matmul", "mm", "bmm"], "xx"),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), "xxx"),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), "xix"),
    **dict.fromkeys(("index_select", "cross_entropy"), "xv"),
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), "w"),
    "where": "mxx",
    "masked_fill": "xm",
    "gather": "xi",
    "index_add": "xvx",
    "conv2d": "ww",
}


def sample_of(op: str, dtype: str) -> Call:
    kinds = {
        "x": (dtype, (1, 1)),
        "w": (dtype, (1, 1, 1, 1)),
        "m": ("bool", (1, 1)),
        "i": ("i64", (1, 1)),
        "v": ("i64", (1,)),
    }
    letters = _OPERANDS.get(op, "x")
    operands = tuple(Operand(f"t{k}", *kinds[letter]) for k, letter in enumerate(letters))
    attributes = {**_ATTRIBUTES, "dim": [0]} if op == "squeeze" else _ATTRIBUTES
    result = Operand("", dtype, operands[0].shape)
    return Call(op, "plain", operands, None, attributes, dtype, (result,))
