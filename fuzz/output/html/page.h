#pragma once

#include "fuzz/output/html/record.h"

namespace strain::fuzz::report {

/// One HTML document that needs no other file and no script. What cannot be drawn is added to the
/// record's damage.
std::string page_of(Record& record);

}  // namespace strain::fuzz::report
