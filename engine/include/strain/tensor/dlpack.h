#pragma once

// DLPack's structs, for code that reads or fills them. It needs <dlpack/dlpack.h>, so "strain.h"
// leaves it out. A header older than 1.0, such as Debian 12's, gets the versioned form from here.

#include <dlpack/dlpack.h>

#include <cstdint>

#include "strain/tensor/external.h"

#ifndef DLPACK_FLAG_BITMASK_READ_ONLY
#define DLPACK_FLAG_BITMASK_READ_ONLY 1UL

struct DLPackVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif
