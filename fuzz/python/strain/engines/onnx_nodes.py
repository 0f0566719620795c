"""What the rows of ONNX Runtime are built from."""

import numpy as np

from strain.call import Call, literal
from strain.engines import arrays
from strain.engines.array_rows import dim_of

DTYPES = {**arrays.DTYPES, **arrays.SMALL_INTEGERS}
TYPES = {
    "f16": "FLOAT16",
    "f32": "FLOAT",
    "f64": "DOUBLE",
    "i32": "INT32",
    "i64": "INT64",
    "i8": "INT8",
    "i16": "INT16",
    "u8": "UINT8",
    "bool": "BOOL",
}
EMPTY_MEAN = "ONNX does not define the mean of nothing"


def node(op_type: str, *inputs: object, **attributes: object) -> str:
    """An attribute that is None keeps its default."""
    given = [f"{key}={literal(value)}" for key, value in attributes.items() if value is not None]
    return f"op.{op_type}({', '.join([*map(str, inputs), *given])})"


def converted(x: object, dtype: str) -> str:
    return f"op.Cast({x}, to=onnx.TensorProto.{TYPES[dtype]})"


def operand_of(call: Call, index: int = 0) -> str:
    """In the dtype in which the line computes, since ONNX promotes nothing."""
    tensor = call[index]
    return tensor.name if tensor.dtype == call.compute else converted(tensor, call.compute)


def number(call: Call, value: float) -> str:
    if call.compute == "u8":
        value = int(value) % 256
    return f"{DTYPES[call.compute]}({literal(value)})"


def is_float(call: Call) -> bool:
    return call.compute.startswith("f")


def fits_attribute(call: Call, value: float) -> bool:
    """An attribute has 32 bits, whatever the tensors have."""
    return call.compute != "f64" or float(np.float32(value)) == value


def scaled(call: Call, key: str, x: str) -> str:
    factor = call.attributes.get(key, 1)
    kind = "And" if call.compute == "bool" else "Mul"
    return x if factor == 1 else node(kind, x, number(call, factor))


def second(call: Call) -> str:
    if len(call.operands) == 2:
        return operand_of(call, 1)
    return number(call, call.attributes["exponent" if call.op == "pow" else "other"])


def axis_of(call: Call) -> int:
    """As the line gives it, so that a negative one reaches the optimisers."""
    return dim_of(call) - (call[0].rank if call.attributes["dim"] < 0 else 0)
