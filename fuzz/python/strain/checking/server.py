"""The process in which the kernel runs: how it starts, and what it does."""

import faulthandler
import io
import linecache
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

from strain.checking import native
from strain.checking.job import Job, Side
from strain.checking.outcome import SpecError

_MAIN = """import pickle, sys
file = open(int(sys.argv[1]), "rb")
sys.path[:] = pickle.load(file)
from strain.checking.server import serve_pickled
serve_pickled(file, int(sys.argv[2]), int(sys.argv[3]))"""


def _serve(job: Job, socket: int, log: int, threads: int | None) -> NoReturn:
    try:
        output = io.TextIOWrapper(
            io.FileIO(log, "w", False), "utf-8", "replace", write_through=True
        )
        sys.stdout = sys.stderr = output
        faulthandler.enable(log, all_threads=False)
        warnings.simplefilter("ignore")
        side: Side
        if job.arrays == "torch":
            from strain.checking.torch_side import TorchSide

            side = TorchSide(job, threads)
        else:
            from strain.checking.numpy_side import NumpySide

            side = NumpySide(job)

        def answer(_task: int, numbers: Iterator[int]) -> native.Answer:
            is_guarded, filler = next(numbers), next(numbers)
            scalars = job.take_scalars(numbers)
            return side.call(scalars, native.tensors_in(numbers), filler if is_guarded else None)

        answerer = native.Answerer(answer)
        native.library().strain_check_serve(socket, log, answerer.callback)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def fork(job: Job, socket: int, log: int) -> int:
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = os.fork()
    if child != 0:
        return child
    try:
        # The thread that forked still counts on its OpenMP team, which is gone.
        thread = threading.Thread(target=_serve, args=(job, socket, log, threads))
        thread.start()
        thread.join()
    finally:
        os._exit(1)


def _pickled(job: Job) -> bytes:
    try:
        import cloudpickle
    except ImportError:
        raise SpecError(
            "the kernel runs in a new interpreter, which gets it through cloudpickle; "
            f"run: {sys.executable} -m pip install cloudpickle"
        ) from None

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            # A Triton kernel holds a lock, and is made again from its function.
            if type(item).__name__ in ("JITFunction", "InterpretedFunction"):
                return sys.modules["triton"].jit, (item.fn,)
            return super().reducer_override(item)

    file = io.BytesIO()
    # Triton reads a kernel's source, which for a notebook is only here.
    cells = {name: entry for name, entry in linecache.cache.items() if entry[1:2] == (None,)}
    pickle.dump(sys.path, file)
    pickle.dump(cells, file)
    try:
        Pickler(file).dump(job)
    except (pickle.PicklingError, TypeError) as error:
        raise SpecError(
            f"the kernel cannot be sent to a new interpreter: {error}. "
            "Define it at the top level of a module"
        ) from error
    return file.getvalue()


def spawn(job: Job, socket: int, log: int) -> int:
    with tempfile.TemporaryFile() as file:
        file.write(_pickled(job))
        file.seek(0)
        descriptors = (file.fileno(), socket, log)
        process = subprocess.Popen(
            [sys.executable, "-c", _MAIN, *map(str, descriptors)],
            pass_fds=descriptors,
            stdout=log,
            stderr=log,
        )
    # The C++ side waits for it.
    process.returncode = 0
    return process.pid


def serve_pickled(file: io.BufferedReader, socket: int, log: int) -> NoReturn:
    linecache.cache.update(pickle.load(file))
    _serve(pickle.load(file), socket, log, None)
