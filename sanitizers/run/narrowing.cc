#include "sanitizers/run/narrowing.h"

#include <algorithm>
#include <cmath>

#include "sanitizers/base/minimise.h"

namespace strain::fuzz::run {
namespace {

constexpr int kMostSearchRuns = 300;
constexpr int kMostTrials = 40;

class Search {
 public:
  Search(const std::vector<std::uint64_t>& seeds, long runs, const Fails& fails)
      : seeds_(seeds),
        tries_(std::clamp<std::size_t>(2 * runs / seeds.size(), 4, 12)),
        fails_(fails) {}

  /// The seed that failed last.
  std::uint64_t seed() const { return seeds_[next_ % seeds_.size()]; }

  bool suffices(const std::vector<Site>& sites) {
    for (std::size_t i = 0; i < tries_ && !sites.empty() && runs_ < kMostSearchRuns; ++i) {
      ++runs_;
      if (!fails_(seeds_[(next_ + i) % seeds_.size()], sites)) continue;
      next_ += i;
      return true;
    }
    return false;
  }

  std::vector<Site> fewest(const std::vector<Site>& sites) {
    return minimise(sites, sites.size() / 2, [&](const auto& rest) { return suffices(rest); });
  }

  /// A site in a wrapper is reached from many callers, and the fault may be that of only one.
  std::vector<Address> stack_that_matters(const Site& site,
                                          std::vector<std::vector<Address>> stacks) {
    for (std::ptrdiff_t level = 1; stacks.size() > 1; ++level) {
      const auto caller_in = [&](const std::vector<Address>& stack) {
        const auto own = std::ranges::find(stack, site.address);
        return Site{site.injection, stack.end() - own > level ? own[level] : Address()};
      };
      std::set<Site> callers;
      for (const std::vector<Address>& stack : stacks) callers.insert(caller_in(stack));
      if (callers.size() == 1 && callers.begin()->address == Address()) break;
      const Site caller = fewest({callers.begin(), callers.end()})[0];
      std::erase_if(stacks, [&](const auto& stack) { return caller_in(stack) != caller; });
    }
    return stacks[0];
  }

 private:
  const std::vector<std::uint64_t>& seeds_;
  std::size_t tries_;
  const Fails& fails_;
  std::size_t next_ = 0;
  int runs_ = 0;
};

}  // namespace

bool Narrowed::is_confirmed() const {
  // If the injections did not matter, each failure would as likely have been an undisturbed one.
  const int total = failures + undisturbed_failures;
  double chance = 0;
  double ways = 1;
  for (int undisturbed = 0; undisturbed <= undisturbed_failures; ++undisturbed) {
    chance += std::ldexp(ways, -total);
    ways *= static_cast<double>(total - undisturbed) / (undisturbed + 1);
  }
  return chance < 0.01;
}

Narrowed narrow(const Candidates& candidates, const std::vector<std::uint64_t>& seeds, long runs,
                const Fails& fails) {
  std::vector<Site> sites;
  std::vector<Site> wakes;
  for (const auto& [site, stacks] : candidates) {
    sites.push_back(site);
    if (site.injection == Injection::wake) wakes.push_back(site);
  }
  Search search(seeds, runs, fails);
  // A wake-up that matters is at the faulty wait itself, while a delay is only near its fault.
  Narrowed narrowed{search.fewest(search.suffices(wakes) ? wakes : sites)};
  narrowed.seed = search.seed();
  while (narrowed.trials < kMostTrials && !narrowed.is_confirmed()) {
    ++narrowed.trials;
    narrowed.failures += fails(narrowed.seed, narrowed.sites) ? 1 : 0;
    narrowed.undisturbed_failures += fails(narrowed.seed, {}) ? 1 : 0;
  }
  const bool can_refine = narrowed.sites.size() == 1 && narrowed.is_confirmed();
  for (const Site& site : narrowed.sites) {
    const auto& stacks = candidates.at(site);
    narrowed.stacks.push_back(can_refine ? search.stack_that_matters(site, stacks) : stacks[0]);
  }
  return narrowed;
}

}  // namespace strain::fuzz::run
