#include "fuzz/worker/coverage/guidance.h"

#include <sys/mman.h>

#include <cmath>
#include <system_error>

#include "fuzz/worker/coverage/breakpoints.h"
#include "fuzz/worker/coverage/comparisons.h"

namespace strain::fuzz {
namespace {

/// The sections that libFuzzer clears before each input.
constexpr std::string_view kEdges = "__sancov_cntrs";
constexpr std::string_view kOwnCounters = "__libfuzzer_extra_counters";
constexpr std::string_view kEdgeTable = "__sancov_pcs";
/// An edge's code is taken to end where the next one's starts, unless that is further than this.
constexpr std::ptrdiff_t kLongestEdge = 1024;

SharedSearch& map_search() {
  void* const memory =
      mmap(nullptr, sizeof(SharedSearch), PROT_READ | PROT_WRITE, MAP_SHARED, kSearchDescriptor, 0);
  static_assert(offsetof(SharedSearch, corpus) == 0);
  if (memory == MAP_FAILED || mprotect(memory, sizeof(SharedCorpus), PROT_READ) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot map the campaign's corpus");
  return *static_cast<SharedSearch*>(memory);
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
      const ElfFile::Range table = file->section(kEdgeTable);
      const bool has_table =
          name == kEdges && table.size == range.size * sizeof(Edge) && module.holds(table, PF_R);
      counters_.push_back(
          {{reinterpret_cast<std::uint8_t*>(module.base + range.address), size},
           search_.seen.data() + counter_count_,
           name == kEdges,
           {reinterpret_cast<const Edge*>(module.base + table.address), has_table ? size : 0}});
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
  const double share = static_cast<double>(random.below(1 << 20)) / (1 << 20);
  // The last few share their turns, or each would lose them as soon as the next is found.
  constexpr double kLatest = 16;
  const double age = kLatest * (std::pow(1 + static_cast<double>(count) / kLatest, share) - 1);
  return corpus()[count - 1 - std::min(static_cast<std::int64_t>(age), count - 1)];
}

std::uint64_t Guidance::mark(const Counters& counters, std::size_t first, std::size_t end) {
  const auto [values, seen, are_edges, edges] = counters;
  // Nearly always there is none, which this loop finds out with vectors.
  std::uint8_t unseen = 0;
  for (std::size_t at = first; at < end; ++at) unseen |= values[at] & ~seen[at];
  std::uint64_t count = 0;
  for (std::size_t at = first; unseen != 0 && at < end; ++at) {
    if (values[at] == 0 || seen[at] != 0 || std::atomic_ref(seen[at]).exchange(0xff) != 0) continue;
    ++count;
    const std::ptrdiff_t size = at + 1 < edges.size() ? edges[at + 1].code - edges[at].code : 0;
    if (size > 0 && size <= kLongestEdge) new_code_.emplace_back(edges[at].code, size);
  }
  if (count > 0 && are_edges) search_.has_edges.set(1);
  return count;
}

bool Guidance::add_coverage(bool has_passed) {
  constexpr std::size_t kBlock = 1024;
  new_code_.clear();
  std::uint64_t added = take_new_functions(new_code_);
  for (const Counters& counters : counters_) {
    for (std::size_t at = 0; has_passed && at < counters.values.size(); at += kBlock)
      added += mark(counters, at, std::min(at + kBlock, counters.values.size()));
  }
  if (added > 0) search_.features += added;
  return added > 0;
}

std::optional<std::vector<std::uint32_t>> Guidance::new_constants() const {
  if (new_code_.empty()) return std::nullopt;
  std::vector<std::uint32_t> constants;
  for (const std::string_view code : new_code_) add_compared_constants(code, constants);
  return constants;
}

}  // namespace strain::fuzz
