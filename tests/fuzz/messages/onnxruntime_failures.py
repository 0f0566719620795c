"""Makes ONNX Runtime print each of its common messages."""

import numpy as np
import onnxruntime
from onnx import helper
from transcript import print_exceptions

Arrays = dict[str, np.ndarray]


def ones(*shape: int) -> np.ndarray:
    return np.ones(shape, np.float32)


def run(op: str, inputs: Arrays, fed: Arrays | None = None, opset: int = 17, ir: int = 8) -> None:
    """Declares the dtypes and shapes of `inputs`. Without `fed`, it leaves their sizes open."""
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            array.shape if fed else [None] * array.ndim,
        )
        for name, array in inputs.items()
    ]
    node = helper.make_node(op, list(inputs), ["y"], "node0")
    graph = helper.make_graph([node], "g", declared, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir)
    onnxruntime.InferenceSession(model.SerializeToString()).run(None, fed or inputs)


X = {"x": ones(1, 3)}
print_exceptions(
    [
        ("onnxruntime/input-shape: has size 2", lambda: run("Relu", X, {"x": ones(2, 3)})),
        ("onnxruntime/input-shape: has rank 1", lambda: run("Relu", X, {"x": ones(3)})),
        ("onnxruntime/input-dtype: float64", lambda: run("Relu", X, {"x": np.ones((1, 3))})),
        ("onnxruntime/input-dtype", lambda: run("Relu", X, {"x": np.ones((1, 3), np.int32)})),
        ("onnxruntime/input-names", lambda: run("Relu", X, {"z": ones(1, 3)})),
        ("onnxruntime/input-names", lambda: run("Relu", X, X | {"z": ones(1)})),
        ("onnxruntime/node-shapes", lambda: run("Reshape", X | {"shape": np.array([2, 2])})),
        ("onnxruntime/node-shapes", lambda: run("Add", X | {"z": ones(1, 4)})),
        ("onnxruntime/node-shapes", lambda: run("MatMul", X | {"z": ones(4, 2)})),
        ("onnxruntime/node-failed: index 5", lambda: run("Gather", X | {"i": np.array([5])})),
        (
            "onnxruntime/node-failed: length of 2",
            lambda: run("ReverseSequence", {"x": ones(1, 1), "lengths": np.array([2])}),
        ),
        ("onnxruntime/node-failed", lambda: run("Tile", X | {"repeats": np.array([1])})),
        ("onnxruntime/model-too-new: newer", lambda: run("Relu", X, ir=99)),
        ("onnxruntime/model-too-new: newer", lambda: run("Relu", X, opset=99)),
        ("onnxruntime/no-kernel", lambda: run("Erf", {"x": np.ones(1)})),
        ("onnxruntime/no-kernel", lambda: run("Unheard", X)),
        ("onnxruntime/graph-types", lambda: run("Add", X | {"z": np.ones(1)})),
        ("onnxruntime/graph-types", lambda: run("Sin", {"x": np.ones(1, np.int64)})),
        ("onnxruntime/damaged-model", lambda: onnxruntime.InferenceSession(b"<html>")),
    ]
)
