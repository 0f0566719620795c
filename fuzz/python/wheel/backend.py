"""Builds the wheel: for pip as a build backend, and for ci/build as `backend.py BUILD OUT`.

It needs no package, so pip builds with no network. The wheel holds no extension module, and so
serves every CPython from 3.11 on.
"""

import base64
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PACKAGES = "clang-19 libclang-rt-19-dev cmake g++ libfmt-dev libcli11-dev nlohmann-json3-dev"


def _project() -> tuple[str, str]:
    """The version and the description."""
    pattern = r'project\(Strain VERSION (\S+).*?DESCRIPTION "(.*?)"'
    found = re.search(pattern, (ROOT / "CMakeLists.txt").read_text(encoding="utf-8"), re.DOTALL)
    assert found is not None
    return found[1], found[2]


def _contents(build: Path) -> dict[str, tuple[bytes, int]]:
    """The bytes and the mode of each file of the package, by its path in the wheel."""
    with tempfile.TemporaryDirectory() as stage:
        install = ["cmake", "--install", str(build), "--component", "wheel", "--strip"]
        subprocess.run(
            [*install, "--prefix", f"{stage}/strain"], check=True, stdout=subprocess.DEVNULL
        )
        files = sorted(path for path in Path(stage).rglob("*") if path.is_file())
        return {
            str(path.relative_to(stage)): (path.read_bytes(), path.stat().st_mode) for path in files
        }


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}\n"


def pack(build: Path, out: Path) -> str:
    """Makes the wheel of a finished build, and gives its name."""
    version, summary = _project()
    glibc = platform.libc_ver()[1].replace(".", "_")
    tag = f"py3-none-manylinux_{glibc}_{platform.machine()}"
    info = f"strain-{version}.dist-info"
    texts = {
        "METADATA": f"Metadata-Version: 2.1\nName: strain\nVersion: {version}\n"
        f"Summary: {summary}\nRequires-Python: >=3.11\n",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: strain\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": "[console_scripts]\nstrain = strain.__main__:main\n",
    }
    files = _contents(build)
    files |= {f"{info}/{name}": (text.encode(), 0o100644) for name, text in texts.items()}
    record = "".join(_record_line(name, data) for name, (data, _) in files.items())
    files[f"{info}/RECORD"] = (f"{record}{info}/RECORD,,\n".encode(), 0o100644)
    wheel = out / f"strain-{version}-{tag}.whl"
    out.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, (data, mode) in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel.name


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    names = [f"clang++-{version}" for version in (19, 22, 21, 20, 18, 17)] + ["clang++"]
    compiler = next(filter(None, map(shutil.which, names)), None)
    if compiler is None or shutil.which("cmake") is None:
        sys.exit(
            "Building Strain from source needs CMake, and Clang 17 or later. "
            f"On Debian, run: apt-get install {PACKAGES} libdlpack-dev libeigen3-dev"
        )
    with tempfile.TemporaryDirectory() as build:
        options = {
            "CMAKE_CXX_COMPILER": compiler,
            "CMAKE_CXX_FLAGS_RELEASE": "-O2",
            "CMAKE_INSTALL_LIBEXECDIR": "libexec",
            "STRAIN_BUILD_HARNESS": "ON",
            "STRAIN_BUILD_TESTS": "OFF",
        }
        flags = [f"-D{name}={value}" for name, value in options.items()]
        subprocess.run(["cmake", "-S", str(ROOT), "-B", build, *flags], check=True)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
        subprocess.run(
            ["cmake", "--build", build, "-j", jobs, "--target", "strain_wheel"], check=True
        )
        return pack(Path(build), Path(wheel_directory))


if __name__ == "__main__":
    print(Path(sys.argv[2], pack(Path(sys.argv[1]), Path(sys.argv[2]))))
