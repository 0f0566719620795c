"""What the rows of ONNX Runtime are written in. Each reproducer starts with this source."""

import concurrent.futures
import os
import pathlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

# Releases that have telemetry read this when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort

ort.disable_telemetry_events()
ort.set_default_logger_severity(4)


class GraphBuilder:
    """`op.Add(a, b)` adds a node, and gives the name of its output."""

    graph: Any

    def constant(self, value: Any) -> str:
        array = np.array(value, np.int64) if isinstance(value, int | list) else np.asarray(value)
        name = f"c{len(self.graph.initializer)}"
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        self.graph.initializer.add(
            name=name, data_type=dtype, dims=array.shape, raw_data=array.tobytes()
        )
        return name

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        def add_node(
            *inputs: Any, outputs: int | None = None, domain: str = "", **attributes: Any
        ) -> Any:
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            made = [f"y{len(self.graph.node)}_{k}" for k in range(outputs or 1)]
            node = self.graph.node.add(op_type=op_type, input=names, output=made, domain=domain)
            node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in attributes.items())
            return made if outputs else made[0]

        return add_node


op = GraphBuilder()


def written_out_norm(x: str, axes: list[int], eps: Any) -> Any:
    centred = op.Sub(x, op.ReduceMean(x, axes))
    variance = op.ReduceMean(op.Pow(centred, type(eps)(2)), axes)
    return op.Div(centred, op.Sqrt(op.Add(variance, eps)))


def written_out_rms(x: str, axes: list[int], eps: Any) -> Any:
    return op.Div(x, op.Sqrt(op.Add(op.ReduceMean(op.Pow(x, type(eps)(2)), axes), eps)))


def gated(x: str, gate: str) -> Any:
    return op.Mul(x, op.Sigmoid(gate))


def model_of(program: Any, feed: dict[str, Any], constants: Sequence[Any] = ()) -> Any:
    model = onnx.ModelProto(
        ir_version=10, opset_import=[{"version": 21}, {"domain": "com.microsoft", "version": 1}]
    )
    op.graph = model.graph
    op.graph.name = "program"
    for name, array in feed.items():
        tensor = op.graph.input.add(name=name).type.tensor_type
        tensor.elem_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor.shape.SetInParent()
        for size in array.shape:
            tensor.shape.dim.add(dim_value=size)
    for name in program(*feed, *map(op.constant, constants)):
        op.graph.output.add(name=name)
    return model


def session_of(model: Any, level: str) -> Any:
    if "__file__" in globals():
        # The runtime infers the outputs' types, but other tools want them in the file.
        typed = onnx.shape_inference.infer_shapes(model)
        typed.graph.ClearField("value_info")
        onnx.save(typed, pathlib.Path(__file__).with_suffix(".onnx"))
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # An arena would hide a stray access, and a result that is never written.
    options.enable_cpu_mem_arena = False
    providers = ["CPUExecutionProvider"]
    return ort.InferenceSession(model.SerializeToString(), options, providers, enable_fallback=0)


def run_on_threads(session: Any, feed: Any, callers: int) -> Any:
    """All make their first run together. It gives a result that differs, if one does."""
    gate = threading.Barrier(callers)

    def call(_: int) -> list[Any]:
        gate.wait()
        return [session.run(None, feed) for _ in range(3)]

    with concurrent.futures.ThreadPoolExecutor(callers) as pool:
        results = [each for runs in pool.map(call, range(callers)) for each in runs]
    alone = [each.tobytes() for each in session.run(None, feed)]
    return max(results, key=lambda outputs: [each.tobytes() for each in outputs] != alone)


def in_session(
    program: Any, level: str, inputs: int | None = None, callers: int = 1
) -> Callable[..., Any]:
    """That many arrays, or else all, are the model's inputs. The rest are initialisers."""

    def run(*arrays: Any) -> Any:
        feed = {f"x{k}": np.asarray(array, order="C") for k, array in enumerate(arrays[:inputs])}
        model = model_of(program, feed, arrays[len(feed) :])
        if not model.graph.output:
            return []
        session = session_of(model, level)
        return session.run(None, feed) if callers == 1 else run_on_threads(session, feed, callers)

    return run
