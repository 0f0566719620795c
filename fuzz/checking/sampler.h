#pragma once

// Chooses the calls. Small ones are many, and large ones get a fixed share of the time.

#include "fuzz/checking/case.h"

namespace strain::fuzz::checking {

/// It borrows the problem.
class Sampler {
 public:
  Sampler(const Problem& problem, std::uint64_t seed);

  Random& random() { return random_; }

  /// The first are small and plain, one in each dtype. Throws SpecError if the spec admits none.
  Signature next_signature();
  /// The signature that was last given is as small as the spec allows, or nearly so.
  bool is_least() const { return growth_ <= 4; }
  Case next_case(const Signature& signature, const std::vector<Slot>& slots);
  /// The same layouts, with new data.
  Case with_new_data(Case call, const std::vector<Slot>& slots);
  /// Takes in the last signature: its time in all, and its cost, where 1 is what a call should not
  /// exceed.
  void note(const Signature& signature, double seconds, double cost);

 private:
  enum class Tier : std::uint8_t { tiny, vector, blocked, long_lane };
  struct Budget {
    double share;
    /// For the product of the sizes, each over its least.
    double most_growth;
    double seconds = 0;
  };

  std::int64_t draw_size(const Domain& domain, Tier tier);
  Signature draw(Tier tier);
  double growth_of(const Signature& signature) const;
  Budget& budget(Tier tier) { return budgets_[static_cast<std::size_t>(tier)]; }

  const Problem& problem_;
  Random random_;
  std::array<Budget, 4> budgets_ = {{{20, 2000}, {25, 2000}, {30, 4000}, {25, 8}}};
  /// How long each size may get as the long one. It grows while such calls are cheap.
  std::map<std::string, std::int64_t> reach_;
  std::map<std::string, double> long_seconds_;
  std::size_t signatures_ = 0;
  std::size_t cases_ = 0;
  Tier tier_ = Tier::tiny;
  std::string long_size_;
  double growth_ = 1;
};

}  // namespace strain::fuzz::checking
