#include "fuzz/reduce/lengths.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// Every period up to this one is tried. A longer one is seen only if one length in it fails.
constexpr std::int64_t kLongestPeriod = 64;
constexpr std::int64_t kLongestBlock = 1024;

/// Runs each length once.
class Lengths {
 public:
  Lengths(std::int64_t first, const FailsAt& fails_at)
      : first_(first), fails_at_(fails_at), seen_{{first, true}} {}

  bool fails(std::int64_t length) { return at(length) == true; }
  bool passes(std::int64_t length) { return at(length) == false; }

  /// A quick look, which settles a threshold. A multiple of 64 has no tail in any vector loop.
  bool has_gaps() {
    const std::int64_t round = (first_ / kLongestPeriod + 1) * kLongestPeriod;
    return passes(first_ + 1) || passes(round) || passes(round + 1) || passes(round - 1);
  }

  /// Whether passes and failures both come back after `period`, nearby and once further on.
  bool repeats_after(std::int64_t period) {
    bool has_pass = false;
    for (std::int64_t length = first_; length < first_ + std::max<std::int64_t>(period, 16);
         ++length) {
      if (!at(length) || at(length) != at(length + period)) return false;
      has_pass = has_pass || passes(length);
    }
    return has_pass && fails(first_ + 5 * period) &&
           std::ranges::all_of(seen_, [&](const auto& each) {
             const auto& [length, verdict] = each;
             return length < first_ || verdict == seen_.at(first_ + (length - first_) % period);
           });
  }

  /// The nearest length that passes, or zero.
  std::int64_t next_pass(std::int64_t step) {
    for (std::int64_t k = 1; k <= kLongestPeriod + 1 && first_ + k * step > 0; ++k) {
      if (passes(first_ + k * step)) return first_ + k * step;
    }
    return 0;
  }

 private:
  std::optional<bool> at(std::int64_t length) {
    const auto found = seen_.find(length);
    return found != seen_.end() ? found->second : seen_[length] = fails_at_(length);
  }

  std::int64_t first_;
  const FailsAt& fails_at_;
  std::map<std::int64_t, std::optional<bool>> seen_;
};

/// "1 to 3, 6 mod 8"
std::string residues_of(Lengths& lengths, std::int64_t first, std::int64_t period) {
  const auto fails = [&](std::int64_t residue) {
    return residue < period && lengths.fails(first + (residue - first % period + period) % period);
  };
  std::vector<std::string> ranges;
  for (std::int64_t low = 0; low < period; ++low) {
    if (!fails(low)) continue;
    std::int64_t high = low;
    while (fails(high + 1)) ++high;
    ranges.push_back(low == high ? std::to_string(low) : fmt::format("{} to {}", low, high));
    low = high;
  }
  return fmt::format("{} mod {}", joined(ranges, ", "), period);
}

std::string pattern_of(Lengths& lengths, std::int64_t first) {
  for (std::int64_t period = 2; period <= kLongestPeriod; ++period) {
    if (lengths.repeats_after(period)) return residues_of(lengths, first, period);
  }
  for (std::int64_t k = 1; k <= kLongestPeriod; ++k) {
    if (!lengths.passes(first + k)) return {};
  }
  for (std::int64_t block = 2 * kLongestPeriod; block <= kLongestBlock; block *= 2) {
    if (lengths.fails(first + block) && lengths.fails(first + 2 * block))
      return fmt::format("{} mod {}", first % block, block);
  }
  return {};
}

}  // namespace

std::string sentence_for_lengths(std::int64_t length, const FailsAt& fails_at) {
  Lengths lengths(length, fails_at);
  if (!lengths.has_gaps()) return {};
  const std::string pattern = pattern_of(lengths, length);
  const std::int64_t below = lengths.next_pass(-1);
  const std::int64_t above = lengths.next_pass(1);
  const std::string passing = below == 0 || above == 0
                                  ? fmt::format("{} passes", std::max(below, above))
                                  : fmt::format("{} and {} pass", below, above);
  return fmt::format("needs a particular length; {} fails, {}{}{}", length, passing,
                     pattern.empty() ? "" : ": lengths of ", pattern);
}

}  // namespace strain::fuzz
