#pragma once

// The Python stack of a crash.

namespace strain::preload::crash {

/// Whether the process has a CPython interpreter that is up.
bool runs_python();

/// Has a "python-stack" message sent, perhaps after this process has died. It has no lines if
/// the interpreter gives none.
void send_python_stack();

}  // namespace strain::preload::crash
