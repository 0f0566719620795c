#pragma once

#include <set>

#include "fuzz/checking/judge.h"

namespace strain::fuzz::checking {

/// What a check has tried so far, and whether that is enough for a pass. It borrows the problem.
class Tally {
 public:
  explicit Tally(const Problem& problem) : problem_(problem) {}

  void add(const Case& call, const Verdict& verdict, bool has_repeated);
  /// For an empty tensor on which the reference has no result.
  void skip() { ++skipped_; }

  std::int64_t calls() const { return calls_; }
  /// It is too little for a pass, and more calls may change that.
  bool needs_more_time() const;
  /// Throws Inconclusive if too little was judged.
  check::Report report(double seconds, std::uint64_t seed) const;

 private:
  bool has_too_few_calls() const;
  void inconclusive_unless_enough() const;

  const Problem& problem_;
  std::int64_t calls_ = 0;
  std::int64_t skipped_ = 0;
  std::int64_t odd_layouts_ = 0;
  std::int64_t non_finite_ = 0;
  std::int64_t repeated_ = 0;
  std::int64_t elements_ = 0;
  std::int64_t narrow_elements_ = 0;
  std::int64_t marginal_ = 0;
  std::string first_marginal_;
  std::int64_t distrusted_ = 0;
  std::string first_distrust_;
  std::map<std::string, std::set<std::int64_t>> sizes_;
  std::map<DType, std::int64_t> dtypes_;
  /// For each dtype and tensor, the calls in which most of it had a narrow bound.
  std::map<std::pair<DType, std::string>, std::int64_t> judged_;
};

}  // namespace strain::fuzz::checking
