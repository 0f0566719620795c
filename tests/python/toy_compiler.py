"""A compiler with two levels, whose second goes wrong as $FAULT says. It logs each compile."""

import os

from strain import Compiler, Mode, Promise
from strain.engines.arrays import HEAD, ArrayEngine

HELPERS = """


def toy_neg(x):
    if LEVEL > 0 and FAULT == "wrong" and (x == 3).any():
        return x.copy()
    if LEVEL > 0 and FAULT == "crash":
        os.abort()
    if LEVEL > 0 and FAULT == "hang":
        time.sleep(1000)
    return np.asarray(-x)


def toy_compile(program, level):
    with open("compiles", "a") as log:
        log.write(program.__name__ + "\\n")
    with open(os.path.join(tempfile.gettempdir(), "cached"), "w"):
        pass
    if level > 0 and FAULT == "raise" and "toy_neg" in program.__code__.co_names:
        raise AssertionError("the optimiser is lost")

    def run(*inputs):
        globals()["LEVEL"] = level
        results = program(*inputs)
        if level > 0 and FAULT == "alias":
            return [inputs[0] if np.array_equal(each, inputs[0]) else each for each in results]
        if level > 0 and FAULT == "merge":
            return [results[0] if np.array_equal(each, results[0]) else each for each in results]
        if level > 0 and FAULT == "copy":
            return [each.copy() for each in results]
        return results

    return run"""


class Toy(Compiler, ArrayEngine):
    name = "toy"
    head = (
        f"import os\nimport tempfile\nimport time\n{HEAD}{HELPERS}\n\n\n"
        f"FAULT = {os.environ.get('FAULT', '')!r}"
    )
    dtypes = {"f32": "np.float32"}
    ops = {"neg": "toy_neg({0})", "clone": "{0}.copy()", "detach": "{0}.view()"}
    promises = (Promise("refuses_invalid", False),)
    modes = (
        Mode("level 0", "toy_compile($program, 0)", share=0),
        Mode("level 1", "toy_compile($program, 1)"),
    )
    programs_per_compile = 8
