#pragma once

// Finds the CUDA runtime's own functions, and asks it what the ledger cannot know.

#include <optional>

#include "sanitizers/run/preload/device/ledger.h"

namespace strain::preload::device {

using LookUp = void* (*)(void* handle, const char* name) noexcept;

/// The dlsym that this library's stands in front of.
LookUp next_dlsym();

/// The function that code at `caller` would have reached without this library, or null. That need
/// not be in the global scope, and two callers may have two runtimes. Needs a Guard.
void* find_function(const char* name, const void* caller);

/// Keeps the library that holds the function from being unloaded.
void keep_loaded(const void* function);

/// One interposed call. Its questions go to the runtime that it goes to, and need a Guard.
struct Call {
  const char* name;
  /// This library's exported function, or null, and the runtime's.
  const void* entry;
  const void* function;
  bool has_per_thread_streams;

  /// This call, with its stack.
  Event event() const;

  int current_device() const;
  bool is_capturing(Handle stream) const;
  /// Whether the address is in memory that CUDA knows of now, whoever allocated it.
  bool knows(Address address) const;
  /// Whether the driver has another allocation where the block was, so that it was freed unseen.
  bool has_replaced(const Block& block) const;
};

/// Copies the bytes, unless they are not mapped for reading. Empty if the kernel will not tell.
std::optional<bool> try_read(Address address, void* buffer, Size size);

}  // namespace strain::preload::device
