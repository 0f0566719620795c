#pragma once

// A thread that has overflowed its stack needs another one for the handler. The program is told
// that the thread has none, so a runtime that wants its own still sets one.

namespace strain::preload::crash {

/// Called once, before any thread is given one.
void prepare_signal_stacks();

/// For the calling thread, until it ends, unless it has one. It calls nothing that a sanitizer
/// intercepts.
void give_signal_stack();

}  // namespace strain::preload::crash
