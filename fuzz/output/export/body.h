#pragma once

#include "fuzz/output/export/writer.h"

namespace strain::fuzz::exporting {

/// Writes the statements of one reproducer: what the process needs first, the program's lines with
/// their refusals handled, and the check. They run to their end only if the bug is gone.
void write_body(const Script& script, Writer& writer, bool is_gtest, Code& code);

}  // namespace strain::fuzz::exporting
