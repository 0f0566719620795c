#pragma once

#include "fuzz/output/html/markup.h"
#include "fuzz/output/html/placement.h"

namespace strain::fuzz::report {

/// Each tensor's buffer, cell by cell in the order of memory, and a legend. A long buffer is drawn
/// as a map, and cell by cell only around its first wrong element.
Html picture_of(const std::vector<Placement>& placements);

/// "1.5", or "1.25 to 1.75".
std::string expectation_of(const Witness::Element& element);

}  // namespace strain::fuzz::report
