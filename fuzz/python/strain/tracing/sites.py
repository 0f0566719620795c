"""Which line of the user's code an op belongs to."""

import linecache
import os
import sys
import sysconfig
from enum import Enum
from types import CodeType, FrameType
from typing import NamedTuple

import torch

_MOST_SITES = 50_000


class Site(NamedTuple):
    file: str
    line: int
    offset: int = 0
    """Of the call in its function's bytecode. It tells the calls on one line apart."""
    within: "Site | None" = None
    """The line of an installed package, other than PyTorch, that this line has called."""

    @property
    def place(self) -> tuple[str, int]:
        return self.file, self.line

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file.removeprefix(_FOLDER)}:{self.line}" if self.file else "no line"


NOWHERE = Site("", 0)
IN_BACKWARD = Site("", -1)


class Owner(Enum):
    USER = 0
    PACKAGE = 1
    RUNTIME = 2
    """Python, PyTorch, the code that PyTorch generates, and Strain."""


_FOLDER = os.path.join(os.getcwd(), "")
_INSTALLED = ("/site-packages/", "/dist-packages/")
_RUNTIMES = tuple(
    os.path.join(folder, "")
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)


class _Owners(dict[str, Owner]):
    def __missing__(self, file: str) -> Owner:
        is_generated = file.startswith("<") and file not in ("<string>", "<stdin>")
        cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or "/torchinductor_"
        if is_generated or cache in file or file.startswith(_RUNTIMES):
            owner = Owner.RUNTIME
        elif any(folder in file for folder in _INSTALLED):
            owner = Owner.PACKAGE
        elif file.startswith(os.path.join(sysconfig.get_path("stdlib"), "")):
            owner = Owner.RUNTIME
        elif file == "<string>" and "--multiprocessing-fork" in sys.orig_argv:
            owner = Owner.RUNTIME
        else:
            owner = Owner.USER
        self[file] = owner
        return owner


owners = _Owners()
_USER, _RUNTIME = Owner.USER, Owner.RUNTIME
# Each keeps its code alive, so that no other takes its address.
_sites: dict[tuple[int, int, Site | None], tuple[Site, CodeType]] = {}


def _site_at(frame: FrameType, within: Site | None) -> Site:
    code = frame.f_code
    key = (id(code), frame.f_lasti, within)
    known = _sites.get(key)
    if known is None:
        if len(_sites) > _MOST_SITES:
            _sites.clear()
        site = Site(code.co_filename, frame.f_lineno or 0, frame.f_lasti, within)
        known = _sites[key] = (site, code)
    return known[0]


def site_of(frame: FrameType | None, backward: CodeType | None = None) -> Site:
    """The innermost line of the user's, or IN_BACKWARD if the code `backward` comes first."""
    within = None
    while frame is not None:
        code = frame.f_code
        owner = owners[code.co_filename]
        if owner is _RUNTIME:
            if code is backward:
                return within or IN_BACKWARD
        elif owner is _USER:
            return _site_at(frame, within)
        elif within is None:
            within = _site_at(frame, None)
        frame = frame.f_back
    return within or NOWHERE


def drop_own_frames(error: BaseException) -> None:
    """Before a bare `raise`, so that the script's traceback is the one that it would have had."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code.co_filename.startswith(_RUNTIMES[-1]):
        entry = entry.tb_next
    error.__traceback__ = entry


def users_stack(frame: FrameType | None) -> list[Site]:
    """The innermost line comes first."""
    stack = []
    while frame is not None:
        if owners[frame.f_code.co_filename] is _USER:
            stack.append(_site_at(frame, None))
        frame = frame.f_back
    return stack
