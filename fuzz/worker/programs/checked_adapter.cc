#include "fuzz/worker/programs/checked_adapter.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/promises.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/dtype.h"

extern "C" [[gnu::weak]] void __tsan_init();

namespace strain::fuzz {
namespace {

/// TSan sees no race on one thread. It needs no more than two, which need not even overlap in time.
int threads_to_start_with(Adapter& adapter, int given) try {
  if (__tsan_init == nullptr || given > 1) return given;
  adapter.set_threads(2);
  return 2;
} catch (const std::exception& error) {
  const bool is_lack = dynamic_cast<const Unsupported*>(&error) != nullptr ||
                       adapter.classify(error).kind == Failure::Kind::unsupported;
  if (!is_lack) throw;
  return given;
}

}  // namespace

CheckedAdapter::CheckedAdapter(std::unique_ptr<Adapter> inner)
    : inner_(std::move(inner)), info_(inner_->info()), takes_(kDTypes.size()) {
  for (const std::string& name : info_.dtypes)
    takes_[static_cast<std::size_t>(dtype_or_error(name, "the engine"))] = true;
  // A recording and the host's copies of device memory are kept for one thread.
  if (info_.runs_only_whole || info_.has_device_memory) {
    std::erase_if(info_.promises,
                  [](const Promise& each) { return each.name == "calls_concurrently"; });
    info_.promises.push_back({"calls_concurrently", 0});
  }
  apply_promises(info_);
  info_.threads = threads_to_start_with(*inner_, info_.threads);
  const auto is_fuzzed = [](const Mode& mode) { return mode.share > 0; };
  const auto is_amiss = [](const Mode& mode) { return mode.share < 0 || mode.name.empty(); };
  if (!info_.modes.empty() &&
      (std::ranges::none_of(info_.modes, is_fuzzed) || std::ranges::any_of(info_.modes, is_amiss)))
    throw std::runtime_error("each of the engine's modes needs a name, and one a share above zero");
  if (!info_.runs_only_whole && (!info_.modes.empty() || info_.programs_per_compile != 0))
    throw std::runtime_error("modes and programs_per_compile need runs_only_whole");
  if (!info_.runs_only_whole) return;
  info_.runs_whole = true;
  // One invalid line would cost the whole program.
  info_.contract.survives_invalid = false;
  for (auto& [op, contract] : info_.op_contracts) contract.survives_invalid = false;
}

void CheckedAdapter::unsupported_unless_taken(DType dtype) const {
  if (!takes(dtype)) throw Unsupported(fmt::format("the engine has no {}", name_of(dtype)));
}

Handle CheckedAdapter::wrap(const Buffer& buffer) {
  unsupported_unless_taken(buffer.layout.dtype);
  return inner_->wrap(buffer);
}

std::vector<Handle> CheckedAdapter::apply(const Call& call) {
  unsupported_unless_taken(call.compute);
  for (const Meant& result : call.results) unsupported_unless_taken(result.dtype);
  // A line that is not valid has no results, and may name a dtype all the same.
  for (const Parameter& parameter : find_op(call.op)->parameters) {
    if (parameter.type == Parameter::Type::dtype && call.arguments.has(parameter.key))
      unsupported_unless_taken(call.arguments.dtype(parameter.key));
  }
  return inner_->apply(call);
}

}  // namespace strain::fuzz
