#pragma once

// Stand-alone reproducers: programs that fail while a bug is there, and pass once it is fixed. The
// engine's own worker writes them, as only that knows the engine.

#include <map>
#include <string>

#include "fuzz/finding/messages.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// The engine that reproducers are written for.
struct ExportedEngine {
  Adapter& adapter;
  /// "address", "thread" or "none".
  std::string sanitizer;
  /// The values of `--cpu` and `--device`, under "cpu" and "device".
  std::map<std::string, std::string> settings;
};

/// The text of one file. Throws std::exception, naming the cause, where it cannot be written.
std::string reproducer(const ExportRequest& request, const ExportedEngine& engine);

}  // namespace strain::fuzz
