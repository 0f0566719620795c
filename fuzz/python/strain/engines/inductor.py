"""`torch.compile`, up to each of its stages."""

import os
import shutil
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from strain.call import Unsupported
from strain.compiler import Compiled, Compiler, Mode, Recording
from strain.engine import Failure
from strain.engines.torch import Torch
from strain.line_coverage import LineCoverage

_SETUP = """import ctypes
import pathlib
import sys

import torch
import torch._functorch.config
import torch._inductor.config

# A compiled backward that may reuse its buffers refuses `retain_graph`, and says to set this.
torch._functorch.config.donated_buffer = False
# conda's build misses a symbol of Sleef in its test for vector code, and would emit scalar code.
for sleef in pathlib.Path(sys.prefix).glob("lib/libsleef.so.3"):
    ctypes.CDLL(sleef, ctypes.RTLD_GLOBAL)
    torch._inductor.config.cpp.vec_isa_ok = True"""

_COMPILES_IN_CACHE = 200


def _stages(name: str, dynamic: bool, share: int) -> list[Mode]:
    backends = {
        "Dynamo": ', backend="eager"',
        "AOTAutograd": ', backend="aot_eager"',
        "Inductor": "",
    }
    return [
        Mode(
            stage + name,
            f"torch.compile($program{backend}, dynamic={dynamic})",
            0 if backend else share,
        )
        for stage, backend in backends.items()
    ]


def _cache_folder() -> Path:
    """One for this process and its forks. Those of processes that have ended are removed."""
    scratch = Path(tempfile.gettempdir())
    for folder in scratch.glob("inductor-*"):
        if not Path("/proc", folder.name.removeprefix("inductor-")).exists():
            shutil.rmtree(folder, ignore_errors=True)
    return scratch / f"inductor-{os.getpid()}"


class Inductor(Compiler, Torch):
    name = "inductor"
    head = Torch.head.replace("import torch", _SETUP, 1)
    modes = (
        Mode("eager mode", "$program", 0, "torch"),
        *_stages("", False, 4),
        *_stages(" with dynamic shapes", True, 1),
    )
    programs_per_compile = 16
    slow_call_seconds = 30.0

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._cache = _cache_folder()
        os.environ.update(
            TORCHINDUCTOR_CACHE_DIR=str(self._cache),
            TRITON_CACHE_DIR=str(self._cache / "triton"),
            # A pool of compile workers would not survive a fork.
            TORCHINDUCTOR_COMPILE_THREADS="1",
        )
        super().__init__(settings)
        from torch._inductor import cpu_vec_isa

        torch._inductor.config.fx_graph_remote_cache = False
        torch._logging.set_logs(all=50)
        self._coverage: LineCoverage | None = None
        if self.device == "cpu":
            self._check_compiler()
            chosen = str(cpu_vec_isa.pick_vec_isa()).split()[0]
            self.version += ", " + ("scalar" if chosen.startswith("INVALID") else chosen)

    @staticmethod
    def _check_compiler() -> None:
        compiler = os.environ.get("CXX", "g++")
        if shutil.which(compiler) is None:
            raise Unsupported(
                f"Inductor builds its CPU kernels with {compiler}, which is not installed; "
                "run: apt-get install g++, or name another compiler in CXX"
            )

    def warm_up(self) -> None:
        if not self.can_fork:
            return
        # A product needs no C++. Until its header is precompiled, that would take too long here.
        has_header = any(self._cache.parent.glob("torchinductor_*/precompiled_headers/*.?ch"))
        warm = (lambda x: (x @ x).sin().sum(0)) if has_header else (lambda x: x @ x)
        for backend in ("aot_eager", "inductor"):
            torch.compile(warm, backend=backend)(torch.ones(3, 3))

    def state(self) -> Hashable:
        return self.threads

    def compile(self, mode: Mode, source: str) -> Compiled:
        entries = self._cache / "aotautograd"
        if entries.is_dir() and len(os.listdir(entries)) > _COMPILES_IN_CACHE:
            self.forget()
            shutil.rmtree(self._cache)
            self._cache.mkdir()
        return super().compile(mode, source)

    def forget(self) -> None:
        torch._dynamo.reset()
        torch._inductor.utils.clear_caches()

    def run(self, mode: Mode, recording: Recording, outputs: Sequence[str]) -> Sequence[Any]:
        try:
            return super().run(mode, recording, outputs)
        except Exception as error:
            # A compiler has its own words for an op that PyTorch lacks for some dtype.
            try:
                super().run(self.modes[0], recording, outputs)
            except Exception as eager:
                if self.classify(eager) == "unsupported":
                    raise eager from error
            raise

    def classify(self, error: Exception) -> Failure:
        meaning = super().classify(error)
        is_of_compiler = isinstance(error, torch._dynamo.exc.TorchDynamoException)
        return "internal" if is_of_compiler and meaning != "unsupported" else meaning

    def message(self, error: Exception) -> str:
        cause = getattr(error, "inner_exception", error)
        text = super().message(cause)
        # The first line of a C++ compiler's failure says nothing of its cause.
        reasons = [line.split("error: ", 1)[1] for line in text.splitlines() if ": error: " in line]
        return f"C++ compile error: {reasons[0]}\n{text}" if reasons else text

    def places_reached(self) -> int:
        if self._coverage is None:
            self._coverage = LineCoverage("torch._inductor", "torch._decomp", "torch._refs")
        return self._coverage.count
