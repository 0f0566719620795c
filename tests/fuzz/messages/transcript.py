"""Prints failures in the form that messages_test reads.

Each starts with "=== NAME" if `strain explain` must give the usual causes of that message, or with
"=== NAME: WORDS" if it must name a cause that has those words.
"""

import os
import sys
import traceback
from collections.abc import Callable

Failure = tuple[str, Callable[[], object]]


def print_exceptions(failures: list[Failure]) -> None:
    for answer, fail in failures:
        print("===", answer, flush=True)
        try:
            fail()
        except Exception:
            traceback.print_exc(file=sys.stdout)
        else:
            sys.exit(f"nothing was raised for {answer}")


def print_native_output(failures: list[Failure]) -> None:
    """Calls each in a child process, since it may abort."""
    for answer, fail in failures:
        print("===", answer, flush=True)
        if os.fork() == 0:
            os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
            fail()
            os._exit(0)
        os.wait()
