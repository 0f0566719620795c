#include "fuzz/foreign/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace strain::fuzz {
namespace {

void need(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(fmt::format("the engine's C interface {}", what));
}

template <typename Sized>
Sized copy_of(const Sized* given, std::string_view type) {
  need(given != nullptr, fmt::format("gives no {}", type));
  // No later version is likely to pass this, and a pointer in the place of the size does.
  constexpr std::size_t kLargest = 4096;
  need(given->size > sizeof(given->size) && given->size <= kLargest &&
           given->size % alignof(Sized) == 0,
       fmt::format("has {0}.size = {1}; set it to sizeof({0})", type, given->size));
  const auto* bytes = reinterpret_cast<const char*>(given);
  const std::size_t known = std::min(given->size, sizeof(Sized));
  need(std::all_of(bytes + known, bytes + given->size, [](char byte) { return byte == 0; }),
       fmt::format("sets fields of {} that this version of Strain does not have", type));
  Sized copy{};
  std::memcpy(&copy, given, known);
  return copy;
}

}  // namespace

Table::Table(const StrainAdapter* given) : StrainAdapter(copy_of(given, "StrainAdapter")) {
  need(info != nullptr, "lacks info");
  need(error != nullptr, "lacks error");
  need(wrap != nullptr, "lacks wrap");
  need(apply != nullptr, "lacks apply");
  need(describe != nullptr, "lacks describe");
  need(release != nullptr, "lacks release");
  need((backward == nullptr) == (grad == nullptr), "must have both backward and grad, or neither");
  need((defer == nullptr) == (evaluate == nullptr),
       "must have both defer and evaluate, or neither");
  need((spelling == nullptr) == (spell == nullptr),
       "must have both spelling and spell, or neither");
}

void Table::check(StrainStatus status) const {
  if (status == STRAIN_OK) return;
  const char* const said = error();
  const std::string message = said != nullptr ? said : "";
  if (status == STRAIN_REFUSED) throw StatusError(Failure::Kind::refusal, message);
  if (status == STRAIN_UNSUPPORTED) throw StatusError(Failure::Kind::unsupported, message);
  throw StatusError(
      Failure::Kind::internal,
      status == STRAIN_INTERNAL ? message : fmt::format("unknown status {}: {}", status, message));
}

Loaded Table::load_engine() const try {
  if (load != nullptr) check(load());
  return {.can_fork = cannot_fork == 0};
} catch (const StatusError& failure) {
  throw std::runtime_error(fmt::format("the engine failed to load: {}", failure.what()));
}

StrainInfo Table::read_info() const {
  StrainInfo read = copy_of(info(), "StrainInfo");
  need(read.name != nullptr, "gives no name");
  need(read.dtypes != nullptr, "lists no dtypes");
  need(read.promises != nullptr || read.promise_count == 0, "counts promises, and gives none");
  need(read.runs_only_whole == 0 || defer != nullptr, "sets runs_only_whole, and lacks defer");
  need(read.mode_count == 0 || (read.modes != nullptr && set_mode != nullptr),
       "counts modes, and lacks them or set_mode");
  need(read.has_device_memory == 0 || download != nullptr,
       "sets has_device_memory, and lacks download");
  for (const char** text : {&read.version, &read.ops, &read.in_place_ops, &read.out_ops}) {
    if (*text == nullptr) *text = "";
  }
  return read;
}

}  // namespace strain::fuzz
