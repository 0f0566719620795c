"""Counts the lines of a compiler's Python that have run."""

import gc
import sys
from types import CodeType, FunctionType


class LineCoverage:
    """Each line reports itself once, and then runs at full speed. Before 3.12 it counts nothing."""

    def __init__(self, *packages: str) -> None:
        """Follows those functions of the packages that have been imported by now."""
        self.count = 0
        if sys.version_info < (3, 12):
            return
        monitoring = sys.monitoring

        def on_line(code: CodeType, line: int) -> object:
            self.count += 1
            return monitoring.DISABLE

        tool = next(number for number in range(5, -1, -1) if monitoring.get_tool(number) is None)
        monitoring.use_tool_id(tool, "strain")
        monitoring.register_callback(tool, monitoring.events.LINE, on_line)
        for each in gc.get_objects():
            if type(each) is FunctionType and str(each.__module__).startswith(packages):
                monitoring.set_local_events(tool, each.__code__, monitoring.events.LINE)
