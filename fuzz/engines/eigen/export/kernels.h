#pragma once

// The exporter runs the adapter's own mapping of ops to kernels. Its kernels compute nothing: each
// leaves a note on the device, which is then written as a statement.

#include <string>
#include <vector>

#include "fuzz/engines/eigen/export/maps.h"

namespace strain::fuzz::eigen {

struct Launch {
  /// The kernel's place in the table.
  std::size_t kernel;
  Job job;
};

/// Writes `destination.device(device) = expression`, after the maps that it needs.
void write(const Launch& launch, std::string_view device, Maps& maps, exporting::Code& code);

}  // namespace strain::fuzz::eigen

/// Stands in for Eigen's, which the command does not include.
struct Eigen::ThreadPoolDevice {
  std::vector<strain::fuzz::eigen::Launch>* launches;
};
