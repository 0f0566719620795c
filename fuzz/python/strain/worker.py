"""The fuzz target of an engine in Python: `python worker.py LIBRARY SCRATCH ENGINE [FLAG...]`.

`strain` runs this file by its path, in the user's interpreter, where the package need not be
installed. LIBRARY holds the worker and libFuzzer, which take the flags. SCRATCH is the folder for
temporary files, which `strain` removes.
"""

import ctypes
import importlib.util
import os
import shlex
import sys
import traceback
from pathlib import Path


def import_own_package() -> None:
    """Without its parent folder, which may be the site-packages of another interpreter."""
    home = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != home]
    spec = importlib.util.spec_from_file_location("strain", home / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["strain"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["strain"])


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        print(f"Strain needs Python 3.11 or later, and {sys.executable} is older", file=sys.stderr)
        return 2
    import_own_package()
    from strain import Compiler, Unsupported
    from strain.host import CompilerHost, Host
    from strain.loading import CannotLoad, engine_class

    library, os.environ["TMPDIR"], name, *flags = sys.argv[1:]
    pairs = (flag[2:].split("=", 1) for flag in flags if flag.startswith(("--cpu=", "--device=")))
    settings = {key: value for key, value in pairs}
    try:
        kind = engine_class(name)
        os.environ.update(kind.environment(settings))
        engine = kind(settings)
        if "--serve" in flags:
            engine.warm_up()
        host = CompilerHost(engine) if isinstance(engine, Compiler) else Host(engine)
    except (CannotLoad, Unsupported) as error:
        print(error, file=sys.stderr)
        return 2
    except Exception:
        print(f"{name} failed to load:\n{traceback.format_exc()}", file=sys.stderr)
        return 2
    table = host.table()
    # To merge corpora, libFuzzer gives these words to a shell.
    command = shlex.join(sys.orig_argv[: len(sys.orig_argv) - len(flags)])
    words = [os.fsencode(word) for word in (command, *flags)]
    arguments = (ctypes.c_char_p * (len(words) + 1))(*words)
    # PyDLL keeps the interpreter's lock, so that no other thread holds it when the worker forks.
    status: int = ctypes.PyDLL(library).strain_run_worker(
        ctypes.byref(table), len(words), arguments
    )
    return status


if __name__ == "__main__":
    sys.exit(main())
