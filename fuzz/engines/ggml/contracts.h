#pragma once

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::ggml {

// What each backend promises.
EngineInfo cpu_info();
EngineInfo vulkan_info(const std::string& driver);

}  // namespace strain::fuzz::ggml
