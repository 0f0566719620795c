#pragma once

// The writers that need no code of their own for an engine.

#include <functional>

#include "fuzz/output/export/writer.h"

namespace strain::fuzz::exporting {

using SpellStep = std::function<std::string(const Step&)>;

/// Fills in the patterns of `spelling`, and takes each call from `spell`.
std::unique_ptr<Writer> make_spelled_writer(const Script& script, Code& code, Spelling spelling,
                                            SpellStep spell);

/// In C++, through the Driver of <strain/fuzz/driver.h>. It can write any program.
std::unique_ptr<Writer> make_writer_through_adapter(const Script& script, Code& code);

}  // namespace strain::fuzz::exporting
