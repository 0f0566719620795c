"""`strain trace` puts this folder on PYTHONPATH, so that every interpreter starts here.

It waits until the script imports PyTorch, which may depend on what the script has set up by then.
Interpreters that are too old for Strain run this file too.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
import traceback
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _tell_error(text: str) -> None:
    with open(os.path.join(os.environ["STRAIN_TRACE"], "events"), "a") as events:
        events.write(json.dumps({"error": text}) + "\n")


def _take_strain_modules() -> dict[str, Any]:
    names = [name for name in sys.modules if name.partition(".")[0] == "strain"]
    return {name: sys.modules.pop(name) for name in names}


def _start_tracing() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        return _tell_error(f"Strain needs Python 3.11 or later, and {sys.executable} is older")
    # The name `strain` stays the script's, which may have a module or a wheel of that name.
    theirs = _take_strain_modules()
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        package = os.path.realpath(os.path.join(_HERE, "../../__init__.py"))
        spec = importlib.util.spec_from_file_location("strain", package)
        assert spec is not None
        sys.modules["strain"] = importlib.util.module_from_spec(spec)
        importlib.import_module("strain.tracing.hooks").install()
    except Exception:
        _tell_error("the tracer failed to start:\n" + traceback.format_exc())
    finally:
        # Pickle and torch.compile look a function's module up by its name.
        for name, module in _take_strain_modules().items():
            module.__name__ = f"_{name}"
            sys.modules[module.__name__] = module
        sys.modules.update(theirs)
        sys.dont_write_bytecode = writes_bytecode


class _TorchFinder:
    """Finds PyTorch as the other finders would, and starts the tracer once it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (each.find_spec(name, path) for each in sys.meta_path if each is not self)
        spec = next(filter(None, others), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        load = loader.exec_module

        def exec_module(module: Any) -> None:
            del loader.exec_module
            load(module)
            sys.meta_path.remove(self)
            _start_tracing()

        loader.exec_module = exec_module
        return spec


def _run_the_one_that_this_hides() -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
# A process that outlives the command has nobody to tell.
if os.path.isdir(os.environ.get("STRAIN_TRACE", "")):
    sys.meta_path.insert(0, _TorchFinder())
_run_the_one_that_this_hides()
