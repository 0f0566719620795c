"""The activations, norms, windows and quantised ops of ONNX, with two of the runtime's own."""

import math
from collections.abc import Mapping

from strain.call import Call, Row, Unsupported
from strain.engines.array_rows import dim_of, result_of
from strain.engines.onnx_nodes import DTYPES, EMPTY_MEAN, axis_of, fits_attribute, node, number

_CONTRIBUTED = "com.microsoft"


def _single(call: Call, value: float) -> float:
    if not fits_attribute(call, value):
        raise Unsupported("an attribute has 32 bits")
    return float(value)


def _hardswish(call: Call) -> str:
    _single(call, 1 / 6)
    return node("HardSwish", call[0])


def _selu(call: Call) -> str:
    _single(call, 1.0507009873554805)
    return node("Selu", call[0])


def _softplus(call: Call) -> str:
    if call.attributes["beta"] == 1:
        return node("Softplus", call[0])
    beta = number(call, call.attributes["beta"])
    return node("Div", node("Softplus", node("Mul", call[0], beta)), beta)


def _glu(call: Call) -> str:
    if call[0].size == 0:
        raise Unsupported("Split gives no empty halves")
    return f"gated(*{node('Split', call[0], axis=axis_of(call), num_outputs=2, outputs=2)})"


def _linear(call: Call) -> str:
    if call[0].rank == 2:
        return node("Gemm", *call.operands, transB=1)
    product = node("MatMul", call[0], node("Transpose", call[1]))
    return node("Add", product, call[2]) if len(call.operands) == 3 else product


def _rms_norm(call: Call) -> str:
    shape = call.attributes["normalized_shape"]
    if 0 in shape or call.compute == "f16":
        raise Unsupported("it is written out, for a lane with elements and in f32 or f64")
    eps = number(call, call.attributes["eps"])
    text = f"written_out_rms({call[0]}, {list(range(-len(shape), 0))}, {eps})"
    return node("Mul", text, call[1]) if len(call.operands) == 2 else text


def _group_norm(call: Call) -> str:
    if len(call.operands) != 3 or call.compute == "f64":
        raise Unsupported("GroupNormalization needs a weight and a bias, and works in f32")
    options = {
        "num_groups": call.attributes["num_groups"],
        "epsilon": float(call.attributes["eps"]),
    }
    return node("GroupNormalization", *call.operands, **options)


def _batch_norm(call: Call) -> str:
    if len(call.operands) != 5:
        raise Unsupported("a model for inference has its statistics")
    return node("BatchNormalization", *call.operands, epsilon=_single(call, call.attributes["eps"]))


def _convolution(call: Call) -> str:
    if "output_padding" not in call.attributes:
        return _windowed(call, "Conv", group=call.attributes["groups"])
    extra = _per_dim(call, "output_padding")
    return _windowed(call, "ConvTranspose", group=call.attributes["groups"], output_padding=extra)


def _global_pool(call: Call) -> str:
    if call[0].rank != 4 or result_of(call).shape[2:] != (1, 1):
        raise Unsupported("ONNX pools a whole image of a batch")
    return node("GlobalAveragePool" if "avg" in call.op else "GlobalMaxPool", call[0])


def _interpolate(call: Call) -> str:
    mode = call.attributes["mode"]
    places = "align_corners" if call.attributes["align_corners"] else "half_pixel"
    return node(
        "Resize",
        call[0],
        '""',
        '""',
        list(result_of(call).shape),
        mode="linear" if mode == "bilinear" else "nearest",
        coordinate_transformation_mode="asymmetric" if mode == "nearest" else places,
        nearest_mode="floor" if mode == "nearest" else "round_prefer_ceil",
    )


def _attention(call: Call) -> str:
    (batch, heads, length, depth), keys = call[0].shape, call[1].shape[2]
    if call[1].shape[1] != heads or call.compute != "f32":
        raise Unsupported("MultiHeadAttention takes f32, with as many heads of keys as of queries")
    if call.attributes["is_causal"] and length != keys:
        raise Unsupported("its causal mask ends at the last key")
    packed = [
        node("Reshape", node("Transpose", each, perm=[0, 2, 1, 3]), [batch, each.shape[2], -1])
        for each in call.operands[:3]
    ]
    for mask in call.operands[3:]:
        bias = (
            node("Where", mask, number(call, 0), number(call, -math.inf))
            if mask.dtype == "bool"
            else mask
        )
        outer = [1, 1, *mask.shape][-4:-2]
        packed += ['""', '""', node("Expand", bias, [*outer, length, keys])]
    scale = float(call.attributes.get("scale", depth**-0.5))
    options = {
        "num_heads": heads,
        "scale": scale,
        "unidirectional": int(call.attributes["is_causal"]),
    }
    mixed = node("MultiHeadAttention", *packed, **options, domain=_CONTRIBUTED)
    return node("Transpose", node("Reshape", mixed, [batch, length, heads, -1]), perm=[0, 2, 1, 3])


def _group_linear(call: Call) -> str:
    bits, group = call.attributes["bits"], call.attributes["group_size"]
    if len(call.operands) != 3 or bits not in (2, 4, 8) or group & (group - 1) or group < 16:
        raise Unsupported(
            "MatMulNBits has 2, 4 or 8 bits, groups of 16 times a power of two, and no biases"
        )
    outputs, groups = call[2].shape
    levels = node("Reshape", call[1], [outputs, groups, -1])
    options = {"K": call[0].shape[-1], "N": outputs, "bits": bits, "block_size": group}
    return node("MatMulNBits", call[0], levels, call[2], **options, domain=_CONTRIBUTED)


def _per_axis(call: Call) -> str:
    kind = "QuantizeLinear" if call.op == "quantize" else "DequantizeLinear"
    return node(kind, *call.operands, axis=dim_of(call) if call[1].rank else None)


def _layer_norm(call: Call) -> str:
    shape, eps = call.attributes["normalized_shape"], float(call.attributes["eps"])
    if 0 in shape:
        raise Unsupported(EMPTY_MEAN)
    # Exports for older opsets have it written out, and several fusers look for that.
    if len(call.operands) == 1 and call.compute != "f16":
        return f"written_out_norm({call[0]}, {list(range(-len(shape), 0))}, {number(call, eps)})"
    if not fits_attribute(call, eps):
        raise Unsupported("epsilon has 32 bits")
    weights = call.operands[1:] or [f"np.ones({shape}, {DTYPES[call.compute]})"]
    return node("LayerNormalization", call[0], *weights, axis=-len(shape), epsilon=eps)


def _cross_entropy(call: Call) -> str:
    given, is_batch = call.attributes, call[0].rank == 2
    if given["label_smoothing"]:
        raise Unsupported("SoftmaxCrossEntropyLoss has no label smoothing")
    if call[0].size == 0:
        raise Unsupported("ONNX defines the loss with a Reshape that takes no empty batch")
    inputs = (each if is_batch else node("Unsqueeze", each, [0]) for each in call.operands)
    options = {key: given[key] for key in ("reduction", "ignore_index")}
    loss = node("SoftmaxCrossEntropyLoss", *inputs, **options)
    return loss if is_batch or given["reduction"] != "none" else node("Squeeze", loss, [0])


def _per_dim(call: Call, key: str) -> list[int]:
    """For an op whose name ends in its number of dims."""
    values: list[int] = call.attributes.get(key) or call.attributes["kernel_size"]
    return values * int(call.op[-2]) if len(values) == 1 else values


def _windowed(call: Call, op_type: str, **attributes: object) -> str:
    attributes.update(strides=_per_dim(call, "stride"), pads=_per_dim(call, "padding") * 2)
    if "dilation" in call.attributes:
        attributes.update(dilations=_per_dim(call, "dilation"))
    if call[0].rank == int(call.op[-2]) + 2:
        return node(op_type, *call.operands, **attributes)
    batch = node("Unsqueeze", call[0], [0])
    return node("Squeeze", node(op_type, batch, *call.operands[1:], **attributes), [0])


def _pool(call: Call) -> str:
    given, kernel = call.attributes, _per_dim(call, "kernel_size")
    dilation = _per_dim(call, "dilation") if "dilation" in given else [1, 1]
    for k, size in enumerate(call[0].shape[-2:]):
        stride, padding = _per_dim(call, "stride")[k], _per_dim(call, "padding")[k]
        room = size + 2 * padding - dilation[k] * (kernel[k] - 1) - 1
        if given["ceil_mode"] and -(-room // stride) + 1 != result_of(call).shape[k - 2]:
            raise Unsupported("opset 21 keeps a last window that starts in the padding")
        if dilation[k] > size and kernel[k] > 1:
            raise Unsupported("MaxPool does not define a window that may hold only padding")
    options = {"kernel_shape": kernel, "ceil_mode": int(given["ceil_mode"])}
    if call.op == "max_pool2d":
        return _windowed(call, "MaxPool", **options)
    counts = int(given["count_include_pad"])
    return _windowed(call, "AveragePool", **options, count_include_pad=counts)


LAYER_ROWS: Mapping[str, Row] = {
    "silu": "gated({0}, {0})",
    "mish": "op.Mish({0})",
    "softplus": _softplus,
    "selu": _selu,
    "elu": lambda call: node("Elu", call[0], alpha=_single(call, call.attributes["alpha"])),
    "leaky_relu": lambda call: node(
        "LeakyRelu", call[0], alpha=_single(call, call.attributes["negative_slope"])
    ),
    "hardtanh": lambda call: node(
        "Clip", call[0], *(number(call, call.attributes[key]) for key in ("min_val", "max_val"))
    ),
    "hardsigmoid": lambda call: node("HardSigmoid", call[0], alpha=_single(call, 1 / 6)),
    "hardswish": _hardswish,
    "glu": _glu,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "cross_entropy": _cross_entropy,
    **{f"conv{kind}{dims}d": _convolution for kind in ("", "_transpose") for dims in (1, 2, 3)},
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), _pool),
    **dict.fromkeys(("adaptive_avg_pool2d", "adaptive_max_pool2d"), _global_pool),
    "interpolate": _interpolate,
    "scaled_dot_product_attention": _attention,
    "group_linear": _group_linear,
    **dict.fromkeys(("quantize", "dequantize"), _per_axis),
}
