"""What the engines share whose tensors are NumPy arrays, or pass through them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from strain.engine import Engine, Layout, Memory, Placed

HEAD = """import numpy as np


def new_array(values, dtype, shape, strides, offset):
    flat = np.array(values, dtype)
    size = flat.itemsize
    return np.ndarray(shape, dtype, flat, offset * size, [step * size for step in strides])"""

DTYPES = {
    "f16": "np.float16",
    "f32": "np.float32",
    "f64": "np.float64",
    "i32": "np.int32",
    "i64": "np.int64",
    "u8": "np.uint8",
    "bool": "np.bool_",
}
SMALL_INTEGERS = {"i8": "np.int8", "i16": "np.int16"}


class ArrayEngine(Engine):
    """A base class for any engine that takes and gives NumPy arrays. It has no ops.

    Its contract is the default one, so a subclass promises what differs from PyTorch.
    """

    head = HEAD
    dtypes: Mapping[str, str] = DTYPES
    patterns: Mapping[str, str] = {
        "tensor": "new_array($data, $dtype, $shape, $strides, $offset)",
        "elements": "np.asarray($x).astype($read_dtype).ravel().tolist()",
        "shape": "$x.shape",
        "strides": "(step // $x.itemsize for step in $x.strides)",
        "address": "$x.ctypes.data",
        "dtype": (
            '$x.dtype.name.removesuffix("fn").replace("_", "")'
            '.replace("float", "f").replace("uint", "u").replace("int", "i")'
        ),
        "drop": "del $x",
        "flat": "np.frombuffer($data, $dtype)",
    }

    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__(settings)
        self._types = {
            name: np.dtype(eval(text, self.namespace)) for name, text in self.dtypes.items()
        }
        self._names = {dtype: name for name, dtype in self._types.items()}

    def wrap(self, memory: Memory, layout: Layout, requires_grad: bool) -> Any:
        dtype = self._types[layout.dtype]
        flat = np.frombuffer(memory, dtype)
        strides = [step * dtype.itemsize for step in layout.strides]
        offset = layout.offset * dtype.itemsize if 0 not in layout.shape else 0
        return np.ndarray(layout.shape, dtype, flat, offset, strides)

    def describe(self, tensor: Any) -> Placed:
        owner = link = tensor
        while (link := getattr(link, "base", None)) is not None:
            if isinstance(link, np.ndarray):
                owner = link
        storage = owner.__array_interface__["data"][0]
        size = tensor.itemsize
        layout = Layout(
            self._names.get(tensor.dtype) or tensor.dtype.name,
            tensor.shape,
            tuple(step // size for step in tensor.strides),
            (tensor.__array_interface__["data"][0] - storage) // size,
        )
        return Placed(layout, storage)
