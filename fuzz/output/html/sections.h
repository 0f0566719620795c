#pragma once

// The parts of the page. Each is empty if the record has nothing for it.

#include "fuzz/output/html/markup.h"
#include "fuzz/output/html/record.h"

namespace strain::fuzz::report {

/// One finding, which is folded to its title unless it `is_open`. What cannot be drawn is added to
/// the entry's damage.
Html card_of(Entry& entry, const Record& record, std::string_view id, bool is_open);

/// Coverage, findings and the corpus over time.
Html charts_of(const Record& record);

/// Each op against dtypes, layouts and outcomes.
Html heat_maps_of(const Record& record);

/// The functions of each shared library that were reached, and what was not.
Html libraries_of(const Record& record);

Html style_sheet();

}  // namespace strain::fuzz::report
