#pragma once

// Catches the signals of a crash wherever the program leaves them their default action. To the
// program they still look as if they had it, and its own handlers take this library's place.

namespace strain::preload::crash {

/// False outside `strain run`.
bool is_watched();

/// For a thread whose process is about to die. Calls `work`, and returns early if that crashes or
/// takes longer than `seconds`. Zero is for no limit.
void survive(void (*work)(void*), void* context, unsigned seconds = 0);

}  // namespace strain::preload::crash
