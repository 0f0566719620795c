"""Finds the class that `--engine` names."""

import importlib
import importlib.util
import inspect
import shlex
import sys
from pathlib import Path
from types import ModuleType

from strain.engine import Engine

PACKAGES = {
    "inductor": ("torch",),
    "jax": ("jax",),
    "numpy": ("numpy",),
    "onnxruntime": ("onnxruntime", "onnx"),
    "torch": ("torch",),
}
"""What each engine that comes with Strain needs, by the names that pip and import share."""


class CannotLoad(Exception):  # noqa: N818
    """Its message is all that the user needs."""


def _own_module(name: str) -> ModuleType:
    missing = [each for each in PACKAGES[name] if importlib.util.find_spec(each) is None]
    if missing:
        python = shlex.quote(sys.executable)
        raise CannotLoad(
            f"the engine {name} needs {' and '.join(missing)}, which {python} lacks; "
            f"run: {python} -m pip install {' '.join(missing)}"
        )
    return importlib.import_module(f"strain.engines.{name}")


def _users_module(path: Path) -> ModuleType:
    # As for a script, its neighbours can be imported.
    sys.path.insert(0, str(path.resolve().parent))
    spec = importlib.util.spec_from_file_location("strain_engine", path)
    if spec is None or spec.loader is None:
        raise CannotLoad(f"{path} is no Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def engine_class(name: str) -> type[Engine]:
    """`name` is one of PACKAGES, or the path of a file that defines one engine."""
    module = _own_module(name) if name in PACKAGES else _users_module(Path(name))
    defined = [
        each
        for each in vars(module).values()
        if inspect.isclass(each) and issubclass(each, Engine) and each.__module__ == module.__name__
    ]
    # The others may be its base classes.
    last = {each for each in defined if not set(each.__subclasses__()) & set(defined)}
    if len(last) != 1:
        found = ", ".join(sorted(each.__name__ for each in last)) or "none"
        raise CannotLoad(f"{name} must define one subclass of strain.Engine, and has {found}")
    return last.pop()
