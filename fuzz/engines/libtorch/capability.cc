#include "fuzz/engines/libtorch/capability.h"

#include <ATen/Version.h>
#include <strings.h>
#include <torch/version.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::libtorch {
namespace {

struct Capability {
  const char* aten;
  const char* onednn;
  const char* mkl;
  /// Its name in libtorch's account of its own configuration.
  std::string_view shown;
};

// Neither oneDNN nor MKL goes below SSE4.
constexpr std::array<Capability, 3> kCapabilities = {
    {{"default", "SSE41", "SSE4_2", ""},
     {"avx2", "AVX2", "AVX2", "AVX2"},
     {"avx512", "AVX512_CORE", "AVX512", "AVX512"}}};

auto capability_named(std::string_view name) {
  return std::find_if(kCapabilities.begin(), kCapabilities.end(),
                      [&](const Capability& each) { return each.aten == name; });
}

/// ATen's own test, which it skips once it is told what to use.
bool cpu_has(std::string_view name) {
#if defined(__x86_64__)
  if (name == "avx2") return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (name == "avx512") {
    return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("fma");
  }
#endif
  return name == "default";
}

/// AVX-NE-CONVERT brings bf16 to processors without AVX-512.
bool cpu_converts_bf16() {
#if defined(__x86_64__)
  unsigned unused = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 1, &unused, &unused, &unused, &edx) != 0 && (edx >> 5U & 1U) != 0;
#else
  return false;
#endif
}

std::string capability_in_use() {
  constexpr std::string_view kLabel = "CPU capability usage: ";
  const std::string config = at::show_config();
  const std::size_t label = config.find(kLabel);
  if (label == std::string::npos) return "";
  const std::size_t start = label + kLabel.size();
  const std::string shown = config.substr(start, config.find('\n', start) - start);
  return shown == "NO AVX" || shown == "DEFAULT" ? "" : shown;
}

}  // namespace

std::vector<std::pair<const char*, const char*>> environment_for(std::string_view name) {
  const auto chosen = capability_named(name);
  if (chosen == kCapabilities.end()) return {};
  return {{"ATEN_CPU_CAPABILITY", chosen->aten},
#if defined(__x86_64__)
          {"ONEDNN_MAX_CPU_ISA", chosen->onednn},
          {"MKL_ENABLE_INSTRUCTIONS", chosen->mkl}
#endif
  };
}

void choose_capability(std::string_view name) {
  const std::string given(name);
  const auto chosen = capability_named(name);
  if (chosen == kCapabilities.end())
    throw Unsupported("libtorch has no CPU capability '" + given +
                      "'; choose default, avx2 or avx512");
  if (!cpu_has(name)) throw Unsupported("this CPU lacks " + given);
  for (const auto& [variable, value] : environment_for(name)) setenv(variable, value, 1);
  // ATen ignores a capability for which it was not built.
  if (capability_in_use() != chosen->shown)
    throw Unsupported("this build of libtorch has no kernels for " + given);
}

bool onednn_has_bf16() {
  const char* setting = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (setting == nullptr) setting = std::getenv("DNNL_MAX_CPU_ISA");
  for (const char* narrow : {"SSE41", "AVX", "AVX2", "AVX2_VNNI"}) {
    if (setting != nullptr && strcasecmp(setting, narrow) == 0) return false;
  }
  return cpu_has("avx512") || cpu_converts_bf16();
}

bool sends_bf16_in_vain() {
  return TORCH_VERSION_MAJOR < 2 && cpu_has("avx512") && !onednn_has_bf16();
}

}  // namespace strain::fuzz::libtorch
