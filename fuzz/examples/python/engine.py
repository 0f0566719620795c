"""Run it with: strain fuzz --engine engine.py"""

from strain import Call, Promise, Unsupported
from strain.engines.arrays import HEAD, ArrayEngine


def softmax(call: Call) -> str:
    if "dtype" in call.attributes:
        raise Unsupported("it takes no dtype")
    return f"kernels.softmax({call[0]}, {call.attributes['dim']})"


class Kernels(ArrayEngine):
    name = "kernels"
    head = "import kernels\n" + HEAD
    dtypes = {"f32": "np.float32", "f64": "np.float64"}
    ops = {"relu": "kernels.relu({0})", "sigmoid": "kernels.sigmoid({0})", "softmax": softmax}
    promises = (Promise("function_ulps", 4), Promise("refuses_invalid", False))
