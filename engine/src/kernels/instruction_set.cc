#include "strain/kernels/instruction_set.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <string>

#include "kernels/vector.h"
#include "strain/base/error.h"

namespace strain {
namespace {

constexpr std::array kSets = {InstructionSet::kDefault, InstructionSet::kAvx2,
                              InstructionSet::kAvx512};

InstructionSet named(const char* op, std::string_view name) {
  std::string word;
  for (const unsigned char c : name) {
    if (std::isspace(c) == 0) word += static_cast<char>(std::tolower(c));
  }
  for (const InstructionSet set : kSets) {
    if (word == to_string(set)) return set;
  }
  throw ValueError(op, "the instruction set must be default, avx2 or avx512",
                   {{"given", std::string(name)}});
}

InstructionSet checked(const char* op, InstructionSet set) {
  if (is_supported(set)) return set;
  throw ValueError(op, "this processor does not have the instruction set",
                   {{"given", std::string(to_string(set))}});
}

InstructionSet initial_set() {
  const char* const setting = std::getenv("STRAIN_CPU");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name.find_first_not_of(" \t\r\n") == name.npos) {
    return *std::find_if(kSets.rbegin(), kSets.rend(), is_supported);
  }
  return checked("STRAIN_CPU", named("STRAIN_CPU", name));
}

}  // namespace

std::string_view to_string(InstructionSet set) {
  constexpr std::array<std::string_view, kSets.size()> kNames = {"default", "avx2", "avx512"};
  return kNames.at(static_cast<std::size_t>(set));
}

InstructionSet instruction_set_named(std::string_view name) {
  return named("instruction_set_named", name);
}

bool is_supported(InstructionSet set) {
#ifdef __x86_64__
  __builtin_cpu_init();  // A static initialiser may get here before the runtime's own has run.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (set == InstructionSet::kAvx2) return has_avx2;
  if (set == InstructionSet::kAvx512) {
    return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  }
#endif
  return set == InstructionSet::kDefault;
}

InstructionSet instruction_set() {
  InstructionSet set = detail::chosen_set.load(std::memory_order_relaxed);
  if (set != detail::kUnchosen) return set;
  const InstructionSet initial = initial_set();
  return detail::chosen_set.compare_exchange_strong(set, initial) ? initial : set;
}

void set_instruction_set(InstructionSet set) {
  detail::chosen_set.store(checked("set_instruction_set", set), std::memory_order_relaxed);
}

}  // namespace strain
