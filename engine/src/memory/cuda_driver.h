#pragma once

#include <memory>
#include <string>

#include "strain/memory/driver.h"

namespace strain::detail {

struct CudaStatus {
  int devices = 0;
  /// Why there are none.
  std::string problem;
};

/// The runtime's file, for a CUDART_VERSION. All of CUDA 11 shares the name of 11.0.
inline std::string cuda_runtime_file(int version) {
  const int major = version / 1000;
  return "libcudart.so." + std::to_string(major) + (major == 11 ? ".0" : "");
}

/// Loads the CUDA runtime on first use. Nothing links against it, so that a program which never
/// asks for a GPU starts on any machine.
CudaStatus cuda_status();

/// `index` is below `cuda_status().devices`.
std::unique_ptr<Driver> make_cuda_driver(int index);

}  // namespace strain::detail
