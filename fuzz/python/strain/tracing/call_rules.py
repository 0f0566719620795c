"""How one of a script's ops becomes the line that runs the same kernel.

A reference's rules give any line of the same meaning. These take their place where that differs.
"""

from collections.abc import Sequence
from typing import Any

import torch

from strain.checking import torch_rules
from strain.checking.recorder import Untraceable
from strain.checking.torch_rules import Arguments, Names, Rule, line_rule


def _view(names: Names, given: Arguments, result: Any) -> str:
    return names.lines.emit("view", names.name(given["self"]), shape=list(result.shape))


def _transpose(names: Names, given: Arguments, result: Any) -> str:
    return names.lines.emit("transpose", names.name(given["self"]), dim0=0, dim1=-1)


def _stack(names: Names, given: Arguments, result: Any) -> str:
    return names.lines.emit("stack", *map(names.name, given["tensors"]), dim=given["dim"])


def _renamed(rule: Rule, **keys: str) -> Rule:
    """The program's name for an attribute, and the dispatcher's."""
    return lambda names, given, result: rule(
        names, {**given, **{key: given[own] for key, own in keys.items()}}, result
    )


def _unless(key: str, usual: Any, rule: Rule) -> Rule:
    def checked(names: Names, given: Arguments, result: Any) -> str | Sequence[str]:
        if given[key] != usual:
            raise Untraceable(f"gives {key}")
        return rule(names, given, result)

    return checked


def _batch_norm(names: Names, given: Arguments, result: Any) -> str | Sequence[str]:
    if given["weight"] is None or given["bias"] is None:
        raise Untraceable("has no weights")
    statistics = "" if given["training"] else " running_mean running_var"
    return line_rule("batch_norm", "input weight bias" + statistics, "eps")(names, given, result)


def _layer_norm(names: Names, given: Arguments, result: Any) -> str | Sequence[str]:
    if given["weight"] is None and given["bias"] is not None:
        raise Untraceable("has a bias alone")
    rule = line_rule("layer_norm", "input weight bias", "normalized_shape eps")
    return rule(names, given, result)


def _index(names: Names, given: Arguments, result: Any) -> str:
    dim = next(at for at, each in enumerate(given["indices"]) if each is not None)
    indices = given["indices"][dim:]
    if any(each is None or each.dtype == torch.bool for each in indices):
        raise Untraceable("has a mask, or indices apart")
    operands = [given["self"], *indices, *([given["values"]] if "values" in given else [])]
    op = "index_put" if "values" in given else "index"
    return names.lines.emit(
        op, *map(names.name, operands), dim=dim, accumulate=given.get("accumulate")
    )


def _interpolate(mode: str) -> Rule:
    def rule(names: Names, given: Arguments, result: Any) -> str:
        x, size = given["self"], list(result.shape[2:])
        scales = zip((given["scales_h"], given["scales_w"]), x.shape[2:], size, strict=True)
        if any(scale is not None and scale * old != new for scale, old, new in scales):
            raise Untraceable("has a scale that the sizes do not tell")
        corners = given.get("align_corners")
        return names.lines.emit(
            "interpolate", names.name(x), size=size, mode=mode, align_corners=corners
        )

    return rule


def _clamp(names: Names, given: Arguments, result: Any) -> str | Sequence[str]:
    if any(isinstance(given.get(key), torch.Tensor) for key in ("min", "max")):
        raise Untraceable("has a tensor for a bound")
    return line_rule("clamp", "self", "min max")(names, given, result)


_ATTENTION = _unless(
    "dropout_p",
    0,
    line_rule("scaled_dot_product_attention", "query key value attn_mask", "is_causal scale"),
)
_PLAIN = "silu mish hardsigmoid hardswish tan frac".split()
_WITH_ATTRIBUTES = {
    "squeeze": "dim",
    "unsqueeze": "dim",
    "repeat": "repeats",
    "glu": "dim",
    "leaky_relu": "negative_slope",
    "hardtanh": "min_val max_val",
    "nan_to_num": "nan posinf neginf",
    "any": "dim keepdim",
    "all": "dim keepdim",
    "softmax": "dim dtype",
    "log_softmax": "dim dtype",
}
_WINDOWS = "stride padding dilation groups"

RULES: dict[str, Rule] = {
    **torch_rules.RULES,
    **{op: line_rule(op) for op in _PLAIN},
    **{op: line_rule(op, "self", attributes) for op, attributes in _WITH_ATTRIBUTES.items()},
    **{op: line_rule(op, "self mat2") for op in ("mm", "bmm")},
    **{op: line_rule(op, "self tensor1 tensor2", "value") for op in ("addcmul", "addcdiv")},
    **{f"{op}.dim": line_rule(op, "self", "dim keepdim") for op in ("max", "min")},
    **{f"conv{n}d.default": line_rule(f"conv{n}d", "input weight bias", _WINDOWS) for n in "123"},
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), _clamp),
    **dict.fromkeys(("native_batch_norm", "batch_norm"), _batch_norm),
    **dict.fromkeys(("native_layer_norm", "layer_norm"), _layer_norm),
    **dict.fromkeys(("index", "index_put"), _index),
    "view.default": _view,
    "t": _transpose,
    "stack": _stack,
    "copy": line_rule("copy", "self src"),
    "fill.Scalar": line_rule("fill", "self", "value"),
    "zero": lambda names, given, _: names.lines.emit("fill", names.name(given["self"]), value=0),
    "lerp": line_rule("lerp", "self end weight", number="weight"),
    "matmul": line_rule("matmul", "self other"),
    "linear": line_rule("linear", "input weight bias"),
    "embedding": line_rule("embedding", "weight indices", "padding_idx"),
    "elu": _unless("scale", 1, line_rule("elu", "self", "alpha")),
    "softplus": _unless("threshold", 20, line_rule("softplus", "self", "beta")),
    "log_sigmoid_forward": line_rule("logsigmoid"),
    "std.correction": line_rule("std", "self", "dim keepdim correction"),
    "linalg_vector_norm": _unless(
        "dtype", None, line_rule("vector_norm", "self", "dim keepdim ord")
    ),
    "constant_pad_nd": line_rule("pad", "self", "pad value"),
    "_adaptive_avg_pool2d": line_rule("adaptive_avg_pool2d", "self", "output_size"),
    "upsample_nearest2d.default": _interpolate("nearest"),
    "upsample_bilinear2d.default": _interpolate("bilinear"),
    "native_group_norm": _renamed(
        line_rule("group_norm", "input weight bias", "num_groups eps"), num_groups="group"
    ),
    "scaled_dot_product_attention": _ATTENTION,
    "_scaled_dot_product_flash_attention_for_cpu": _ATTENTION,
}
