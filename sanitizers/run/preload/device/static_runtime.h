#pragma once

namespace strain::preload::device {

// A file that links the CUDA runtime statically makes calls that cannot be interposed. These tell
// the command of such files, and need a channel and a Guard.

/// Looks once at each file that is loaded.
void look_for_static_runtimes();

/// Call when the driver's library is opened, as a runtime does at its first use and not before.
void note_opening_of_driver();

}  // namespace strain::preload::device
