#pragma once

// What a process sent as it crashed, and the report that is made of it.

#include <filesystem>

#include "sanitizers/run/raw_report.h"

namespace strain::fuzz::run {

struct Crash {
  int signal = 0;
  std::filesystem::path program;
  std::string thread;
  /// "a bad access at address 0x10", or nothing.
  std::string cause;
  std::vector<Address> stack;
  /// As Python prints them, innermost first. They are the main thread's if the one that crashed
  /// runs no Python.
  std::vector<std::string> python_lines = {};
  bool is_python_thread = false;
};

/// Its title is the one for a child of the command.
RawReport report_of(const Crash& crash);

}  // namespace strain::fuzz::run
