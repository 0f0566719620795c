#pragma once

#include <string>

#include "fuzz/engines/eigen/runner.h"
#include "fuzz/engines/eigen/variables.h"

namespace strain::fuzz::eigen {

/// Writes `destination.device(device) = expression`, after the maps that it needs.
void write(const Launch& launch, std::string_view device, Variables& variables,
           exporting::Code& code);

}  // namespace strain::fuzz::eigen
