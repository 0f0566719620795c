#include "fuzz/worker/coverage/guidance.h"

#include <sys/mman.h>

#include <system_error>

#include "fuzz/worker/coverage/breakpoints.h"

namespace strain::fuzz {
namespace {

/// The sections that libFuzzer clears before each input.
constexpr std::string_view kEdges = "__sancov_cntrs";
constexpr std::string_view kOwnCounters = "__libfuzzer_extra_counters";

SharedSearch& map_search() {
  void* const memory =
      mmap(nullptr, sizeof(SharedSearch), PROT_READ | PROT_WRITE, MAP_SHARED, kSearchDescriptor, 0);
  static_assert(offsetof(SharedSearch, corpus) == 0);
  if (memory == MAP_FAILED || mprotect(memory, sizeof(SharedCorpus), PROT_READ) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot map the campaign's corpus");
  return *static_cast<SharedSearch*>(memory);
}

/// Marks the counters that are not zero as seen, and gives how many were not before.
std::uint64_t mark(std::span<const std::uint8_t> values, std::uint8_t* seen) {
  // Nearly always there is none, which this loop finds out with vectors.
  std::uint8_t unseen = 0;
  for (std::size_t at = 0; at < values.size(); ++at) unseen |= values[at] & ~seen[at];
  std::uint64_t count = 0;
  for (std::size_t at = 0; unseen != 0 && at < values.size(); ++at) {
    if (values[at] != 0 && seen[at] == 0 && std::atomic_ref(seen[at]).exchange(0xff) == 0) ++count;
  }
  return count;
}

}  // namespace

Guidance::Guidance() : search_(map_search()) {}

void Guidance::follow_new_modules() {
  for (const Module& module : loaded_modules()) {
    if (!modules_.insert(module.path).second) continue;
    const std::unique_ptr<ElfFile> file = module.open();
    set_breakpoints(search_, module, file.get());
    for (const std::string_view name : {kEdges, kOwnCounters}) {
      const ElfFile::Range range = file ? file->section(name) : ElfFile::Range();
      if (range.size == 0 || !module.holds(range, PF_W)) continue;
      // Every worker loads the same modules in the same order.
      const std::size_t size = std::min(range.size, search_.seen.size() - counter_count_);
      counters_.push_back({{reinterpret_cast<std::uint8_t*>(module.base + range.address), size},
                           search_.seen.data() + counter_count_,
                           name == kEdges});
      counter_count_ += size;
    }
  }
}

std::optional<std::string_view> Guidance::take_stored() {
  const std::uint64_t stored = corpus().stored.get();
  if (search_.next_stored >= stored) return std::nullopt;
  const std::uint64_t index = search_.next_stored++;
  return index < stored ? std::optional(corpus()[index]) : std::nullopt;
}

std::optional<std::string_view> Guidance::choose_parent(Random& random) const {
  const auto count = static_cast<std::int64_t>(corpus().count.get());
  if (count == 0) return std::nullopt;
  const std::int64_t one = random.below(count);
  return corpus()[std::max(one, random.below(count))];
}

bool Guidance::add_coverage(bool has_passed) {
  constexpr std::size_t kBlock = 1024;
  std::uint64_t added = take_new_functions();
  for (const auto& [values, seen, are_edges] : counters_) {
    for (std::size_t at = 0; has_passed && at < values.size(); at += kBlock) {
      const std::uint64_t count =
          mark(values.subspan(at, std::min(kBlock, values.size() - at)), seen + at);
      if (count > 0 && are_edges) search_.has_edges.set(1);
      added += count;
    }
  }
  if (added > 0) search_.features += added;
  return added > 0;
}

}  // namespace strain::fuzz
