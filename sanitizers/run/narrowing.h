#pragma once

// Finds which injections make a program fail. A seed fixes the injections but not the system's
// scheduler, so every question is put to the program several times.

#include <functional>

#include "sanitizers/run/listener.h"

namespace strain::fuzz::run {

/// The stacks at which the failing runs were disturbed, by the site that each has on it.
using Candidates = std::map<Site, std::vector<std::vector<Address>>>;

struct Narrowed {
  /// Usually one.
  std::vector<Site> sites;
  /// For each site, the way to it that matters.
  std::vector<std::vector<Address>> stacks = {};
  std::uint64_t seed = 0;
  /// Of this many runs with those injections alone, and as many undisturbed, how many failed.
  int trials = 0;
  int failures = 0;
  int undisturbed_failures = 0;

  /// Whether chance would give such a difference less than once in a hundred times.
  bool is_confirmed() const;
};

/// Runs the program once, disturbed at the sites, or undisturbed if there are none. Tells whether
/// it failed.
using Fails = std::function<bool(std::uint64_t seed, const std::vector<Site>& sites)>;

/// `seeds` are those that failed, of `runs`. Neither they nor the candidates are empty.
Narrowed narrow(const Candidates& candidates, const std::vector<std::uint64_t>& seeds, long runs,
                const Fails& fails);

}  // namespace strain::fuzz::run
