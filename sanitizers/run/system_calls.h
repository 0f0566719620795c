#pragma once

namespace strain::fuzz::run {

/// Puts a seccomp filter on this process and all that it starts. A call that stays within those
/// processes is made. One that only changes a folder or a file's attributes succeeds and does
/// nothing. Each other call waits for an answer through the descriptor that this returns. That is
/// negative, with `errno`, if the system refuses.
int filter_system_calls();

}  // namespace strain::fuzz::run
