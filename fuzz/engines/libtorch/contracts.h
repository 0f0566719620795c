#pragma once

// What libtorch promises. Each of these sets the contracts of `info`.

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::libtorch {

void promise_for_cpu(EngineInfo& info);
void promise_for_cuda(EngineInfo& info);

}  // namespace strain::fuzz::libtorch
