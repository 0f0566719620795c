#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>

namespace strain::fuzz {

/// For a worker that has ended. LLVM's and Intel's OpenMP keep a file in shared memory for each
/// process, and remove it only at a full exit, which a worker hardly ever makes.
inline void remove_leftovers_of(pid_t worker) {
  const std::string name =
      "/__KMP_REGISTERED_LIB_" + std::to_string(worker) + "_" + std::to_string(getuid());
  shm_unlink(name.c_str());
}

}  // namespace strain::fuzz
