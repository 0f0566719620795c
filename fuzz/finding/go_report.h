#pragma once

#include <optional>
#include <span>

#include "fuzz/finding/crash_report.h"

namespace strain::fuzz {

/// A goroutine's panic or fatal error, or a report of Go's race detector. Empty for any other log.
std::optional<CrashReport> read_go_report(std::span<const std::string_view> lines);

}  // namespace strain::fuzz
