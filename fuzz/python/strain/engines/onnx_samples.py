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
    **dict.fromkeys("negative_slope min_val max_val ord num_groups end accumulate".split(), 1),
    **dict.fromkeys(("is_causal", "align_corners"), 0),
    "repeats": [1, 1],
    "pad": [0, 0],
    "mode": "constant",
    "bits": 8,
    "group_size": 16,
}
_OWN_ATTRIBUTES: dict[str, dict[str, object]] = {
    "squeeze": {"dim": [0]},
    "glu": {"dim": 1},
    "interpolate": {"mode": "nearest"},
}
_BINARY = "add sub mul div floor_divide remainder fmod minimum maximum eq ne lt le gt ge".split()
_BITS = [kind + op for kind in ("logical_", "bitwise_") for op in ("and", "or", "xor")]
# Each letter is one of the kinds below.
_OPERANDS = {
    **dict.fromkeys([*_BINARY, *_BITS, "matmul", "mm", "bmm", "linear"], "xx"),
    **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift"), "xx"),
    **dict.fromkeys(("zeros", "ones", "full", "eye", "arange"), ""),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), "xxx"),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), "xix"),
    **dict.fromkeys(("index_select", "index", "embedding", "cross_entropy"), "xv"),
    **dict.fromkeys(("max_pool2d", "avg_pool2d", "interpolate"), "w"),
    **dict.fromkeys(("adaptive_max_pool2d", "adaptive_avg_pool2d"), "w"),
    **{
        f"conv{kind}{dims}d": 2 * "swu"[dims - 1]
        for kind in ("", "_transpose")
        for dims in (1, 2, 3)
    },
    "where": "mxx",
    "masked_fill": "xm",
    "gather": "xi",
    "index_add": "xvx",
    "index_put": "xvx",
    "masked_select": "xm",
    "group_norm": "wcc",
    "batch_norm": "wcccc",
    "scaled_dot_product_attention": "www",
    "group_linear": "rqx",
    "quantize": "xcz",
    "dequantize": "zcz",
    "glu": "r",
}


def sample_of(op: str, dtype: str) -> Call:
    kinds = {
        "x": (dtype, (1, 1)),
        "w": (dtype, (1, 1, 1, 1)),
        "c": (dtype, (1,)),
        "r": (dtype, (1, 16)),
        "s": (dtype, (1, 1, 1)),
        "u": (dtype, (1, 1, 1, 1, 1)),
        "q": ("u8", (1, 16)),
        "z": ("u8", (1,)),
        "m": ("bool", (1, 1)),
        "i": ("i64", (1, 1)),
        "v": ("i64", (1,)),
    }
    letters = _OPERANDS.get(op, "x")
    operands = tuple(Operand(f"t{k}", *kinds[letter]) for k, letter in enumerate(letters))
    attributes = {**_ATTRIBUTES, **_OWN_ATTRIBUTES.get(op, {})}
    if "transpose" in op and "conv" in op:
        attributes["output_padding"] = [0]
    result = Operand("", dtype, operands[0].shape if operands else (1, 1))
    return Call(op, "plain", operands, None, attributes, dtype, (result,))
