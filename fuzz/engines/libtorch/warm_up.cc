// A minute of triage forks thousands of processes, and each would do this work again.

#include <ATen/ops/exp.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>

#include <algorithm>

#include "fuzz/engines/libtorch/overloads.h"

strain::fuzz::Loaded strain::fuzz::load_engine(const std::vector<std::string>& arguments) {
  const auto has = [&](std::string_view flag) {
    return std::any_of(arguments.begin(), arguments.end(),
                       [&](const std::string& word) { return word.rfind(flag, 0) == 0; });
  };
  if (!has("--serve")) return {};
  libtorch::has_operator("add");
  // MKL loads its kernels at its first call, which also settles the instruction set. These calls
  // are too small to start a thread, which a fork would lose.
  if (!has("--cpu=")) at::exp(at::mm(at::ones({2, 2}), at::ones({2, 2})));
  return {};
}
