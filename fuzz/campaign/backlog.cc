#include "fuzz/campaign/backlog.h"

#include <algorithm>
#include <array>

namespace strain::fuzz {
namespace {

constexpr std::size_t kMostItems = 512;
constexpr int kUnexplainedAtOnce = 4;
enum Urgency : std::uint8_t { kFirst, kSoon, kOtherOp, kUnexplained, kExplained };

}  // namespace

std::pair<int, int> Backlog::rank_of(const Item& item, bool would_pass) {
  if (item.origin) return {kOtherOp, 0};
  const auto [all, unexplained] = taken_[item.finding.group_title()];
  if (!item.path.empty()) return {kFirst, 0};
  if (item.is_explained) return {kExplained, all};
  return {would_pass || unexplained < kUnexplainedAtOnce ? kSoon : kUnexplained, all};
}

void Backlog::add(Finding finding) {
  const bool is_explained = ledger_.may_explain(finding);
  const std::scoped_lock lock(mutex_);
  const bool is_first = taken_.try_emplace(finding.group_title()).second;
  std::string path = is_first ? folder_.hold(finding.input) : "";
  items_.push_back({std::move(finding), std::move(path), is_explained});
  if (items_.size() <= kMostItems) return;
  const bool would_pass = !ledger_.has_failing_finding();
  const auto rank = [&](const Item& item) { return rank_of(item, would_pass); };
  const auto last = std::ranges::max_element(items_, {}, rank);
  if (rank(*last).first > kSoon) items_.erase(last);
}

void Backlog::add_other_ops(const Bug& bug, const std::vector<std::string>& generated) {
  const std::scoped_lock lock(mutex_);
  for (const Finding& finding : bug.in_other_ops) {
    if (std::ranges::count(generated, finding.op) > 0)
      items_.push_back({.finding = finding, .origin = bug.identity});
  }
}

std::optional<Backlog::Item> Backlog::take(Reach reach) {
  constexpr std::array kLeastUrgent = {kSoon, kOtherOp, kExplained};
  const std::scoped_lock lock(mutex_);
  const bool would_pass = !ledger_.has_failing_finding();
  const auto rank = [&](const Item& item) { return rank_of(item, would_pass); };
  while (!items_.empty()) {
    const auto next = std::ranges::min_element(items_, {}, rank);
    if (rank(*next).first > kLeastUrgent.at(static_cast<std::size_t>(reach))) break;
    // The ledger has grown since it came.
    if (!next->origin && !next->is_explained && ledger_.may_explain(next->finding)) {
      next->is_explained = true;
      continue;
    }
    Item item = std::move(*next);
    items_.erase(next);
    if (item.origin && ledger_.has_in_op(*item.origin, item.finding.op)) continue;
    if (item.origin) return item;
    auto& [all, unexplained] = taken_[item.finding.group_title()];
    ++all;
    if (!item.is_explained) ++unexplained;
    return item;
  }
  return std::nullopt;
}

}  // namespace strain::fuzz
