"""The `strain` command of the wheel, which drives the engines of this interpreter."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    os.environ.setdefault("STRAIN_PYTHON", sys.executable)
    # Findings print the first word in the command that replays them.
    is_script = Path(sys.argv[0]).name == "strain"
    command = Path(__file__).with_name("bin") / "strain"
    # Python ignores these, and the programs that `strain run` starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, [sys.argv[0] if is_script else str(command), *sys.argv[1:]])


if __name__ == "__main__":
    main()
