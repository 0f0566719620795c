"""What a traced process tells the command: lines of JSON, which fuzz/trace/events.cc reads."""

import json
import os
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["STRAIN_TRACE"])


def tell(**event: Any) -> None:
    """One write, so that the lines of several processes do not mix."""
    # A process that outlives the command has nobody to tell.
    if FOLDER.is_dir():
        with open(FOLDER / "events", "ab", buffering=0) as events:
            text = json.dumps(event, ensure_ascii=False) + "\n"
            events.write(text.encode(errors="replace"))
