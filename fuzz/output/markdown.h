#pragma once

#include "fuzz/output/summary.h"
#include "fuzz/process/exporter.h"

namespace strain::fuzz {

/// A report to paste into the engine's tracker. It describes the machine that it is written on.
std::string markdown_of(const SavedFinding& saved, const Summary& summary, ExportServer& exporter);

/// The code under such a report's "Reproducer". Empty if it has none.
std::string reproducer_in(std::string_view report);

}  // namespace strain::fuzz
