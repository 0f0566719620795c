#include "fuzz/campaign/ledger.h"

#include <algorithm>
#include <array>
#include <limits>

#include "fuzz/output/order.h"
#include "fuzz/reduce/unreduced.h"

namespace strain::fuzz {
namespace {

// These keep a campaign's memory and folder flat, however long it runs.
constexpr std::size_t kMostVariants = 64;
constexpr std::size_t kMostUnexplained = 100;
constexpr std::size_t kMostMoments = 240;

Fingerprint fingerprint_of(const Bug& bug) { return {bug.identity, bug.finding.input}; }

Bug as_variant_of(Bug bug, Variant variant) {
  bug.identity = std::move(variant.identity);
  bug.finding.input = std::move(variant.input);
  bug.finding.cost = std::numeric_limits<long>::max();
  return bug;
}

}  // namespace

double Ledger::seconds() const {
  const std::scoped_lock lock(mutex_);
  return clock_ ? clock_->seconds() : summary_.seconds;
}

void Ledger::start_clock() {
  const std::scoped_lock lock(mutex_);
  clock_.emplace();
}

std::optional<std::size_t> Ledger::entry_for(const Bug& bug, bool is_known,
                                             std::size_t count) const {
  const auto has_title = [&](const Identity& each) { return each.title == bug.identity.title; };
  const std::array<std::function<bool(const SavedFinding&)>, 4> from_the_closest = {
      [&](const SavedFinding& saved) {
        return has_title(saved.bug.identity) && saved.bug.finding.input == bug.finding.input;
      },
      [&](const SavedFinding& saved) { return has_title(saved.bug.identity); },
      [&](const SavedFinding& saved) { return any_identity(saved, has_title); },
      [&](const SavedFinding& saved) {
        return !bug.catalog.name.empty() || any_identity(saved, [&](const Identity& each) {
          return is_same_bug(each, bug.identity);
        });
      }};
  for (const auto& fits : from_the_closest) {
    for (std::size_t at = 0; at < count; ++at) {
      const SavedFinding& saved = summary_.findings[at];
      if (saved.is_known == is_known && saved.bug.catalog.name == bug.catalog.name && fits(saved))
        return at;
    }
  }
  return std::nullopt;
}

Ledger::Change Ledger::change_to(const SavedFinding& saved, const Bug& bug) const {
  const Bug& present = saved.bug;
  const Fingerprint found = fingerprint_of(bug);
  const bool is_the_same = difference(fingerprint_of(present), found).empty();
  const int rank = rank_of(bug.identity.sign);
  const int present_rank = rank_of(present.identity.sign);
  // Whether a stray access kills is chance, so a wrong value that says so makes the better title.
  const bool says_more = !is_death(bug.finding.kind) || is_death(present.finding.kind) ||
                         present.severity() == Severity::marginal;
  const bool is_measured = bug.finding.cost != std::numeric_limits<long>::max();
  const bool explains_death = rank == present_rank && bug.identity.sign.grading.is_of_memory() &&
                              is_death(present.finding.kind) && !is_death(bug.finding.kind);
  if ((rank < present_rank || explains_death) && says_more && bug.is_reduced && is_measured &&
      folder_.may_replace(saved.path))
    return Change::program;
  if (rank < rank_of(saved.worst().sign) && bug.is_reduced) return Change::variant;
  if (present.identity.title == bug.identity.title) {
    const bool is_cheaper = bug.finding.cost < present.finding.cost && rank <= present_rank;
    const bool loses_nothing = is_the_same || saved.variants.size() < kMostVariants;
    const bool is_better = present.finding.input.empty() ||
                           (present.is_reduced ? bug.is_reduced && is_cheaper && loses_nothing
                                               : bug.is_reduced || is_cheaper);
    if (is_better && folder_.may_replace(saved.path)) return Change::program;
    if (!bug.is_reduced) return Change::none;
  }
  const auto covers = [&](const Variant& variant) {
    return difference({variant.identity, variant.input}, found).empty();
  };
  const bool is_covered = is_the_same || std::ranges::any_of(saved.variants, covers);
  return is_covered || saved.variants.size() >= kMostVariants ? Change::none : Change::variant;
}

std::pair<Ledger::Change, std::size_t> Ledger::change_for(const Bug& bug) const {
  const bool is_known = known_.accepts(bug.identity, fingerprint_of(bug));
  if (const auto at = entry_for(bug, is_known, summary_.findings.size()))
    return {change_to(summary_.findings[*at], bug), *at};
  // Its trigger is not known, so it cannot be told from a bug whose trigger it has.
  const bool is_idle = !bug.is_reduced && !is_known && may_explain(bug.finding);
  return {is_idle ? Change::none : Change::entry, 0};
}

bool Ledger::wants(const Bug& bug) const {
  const std::scoped_lock lock(mutex_);
  return change_for(bug).first != Change::none;
}

void Ledger::apply(Change change, std::size_t at, Bug bug) {
  if (change == Change::none) return;
  SavedFinding saved = summary_.findings[at];
  if (change == Change::variant) {
    saved.variants.push_back({std::move(bug.identity), std::move(bug.finding.input)});
  } else {
    Bug old = std::exchange(saved.bug, std::move(bug));
    if (old.is_reduced && !old.finding.input.empty() &&
        !difference(fingerprint_of(saved.bug), fingerprint_of(old)).empty())
      saved.variants.push_back({std::move(old.identity), std::move(old.finding.input)});
  }
  folder_.save("findings", saved, summary_);
  summary_.findings[at] = std::move(saved);
  is_list_current_ = false;
}

bool Ledger::add(Bug bug, const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const auto [change, at] = change_for(bug);
  if (change == Change::none) return false;
  bug.in_other_ops.clear();
  const Fingerprint fingerprint = fingerprint_of(bug);
  const bool is_known = known_.accepts(bug.identity, fingerprint);
  if (!is_known) known_.add_objection(bug, fingerprint);
  if (change != Change::entry) {
    apply(change, at, std::move(bug));
    return true;
  }
  SavedFinding saved{std::move(bug), folder_.may_replace(path) ? path : "", seconds(), is_known};
  std::erase(summary_.set_aside, saved.path);
  folder_.save("findings", saved, summary_);
  enter(std::move(saved));
  return true;
}

void Ledger::adopt(SavedFinding saved) {
  const std::scoped_lock lock(mutex_);
  const Fingerprint fingerprint = fingerprint_of(saved.bug);
  saved.is_known = known_.accepts(saved.bug.identity, fingerprint);
  std::erase_if(saved.bug.finding.details,
                [](const Detail& detail) { return detail.label == Known::kObjection; });
  if (!saved.is_known) known_.add_objection(saved.bug, fingerprint);
  enter(std::move(saved));
}

void Ledger::join(std::vector<SavedFinding> others) {
  const std::scoped_lock lock(mutex_);
  const std::size_t earlier = summary_.findings.size();
  for (SavedFinding& other : others) {
    if (const auto at = entry_for(other.bug, false, earlier)) {
      const auto absorb = [&](const Bug& bug) {
        if (!bug.finding.input.empty()) apply(change_to(summary_.findings[*at], bug), *at, bug);
      };
      absorb(other.bug);
      for (Variant& variant : other.variants) absorb(as_variant_of(other.bug, std::move(variant)));
      continue;
    }
    if (std::filesystem::exists((folder_.path() / other.path).parent_path())) other.path.clear();
    for (Variant& variant : other.variants) variant.path.clear();
    folder_.save("findings", other, summary_);
    enter(std::move(other));
  }
}

void Ledger::enter(SavedFinding saved) {
  tell(one_line(saved));
  summary_.findings.push_back(std::move(saved));
  is_list_current_ = false;
}

void Ledger::add_unexplained(Bug bug) {
  const std::scoped_lock lock(mutex_);
  std::vector<SavedFinding>& list = summary_.unexplained;
  if (list.size() == kMostUnexplained ||
      std::ranges::count(list, bug.identity.title, &SavedFinding::title) > 0)
    return;
  SavedFinding saved{std::move(bug), {}, seconds()};
  saved.is_known = known_.accepts(saved.bug.identity, fingerprint_of(saved.bug)) ||
                   known_.may_accept(Unreduced(saved.bug.finding));
  folder_.save("unexplained", saved, summary_);
  tell("unexplained: " + list.emplace_back(std::move(saved)).title());
}

bool Ledger::may_explain(const Finding& finding) const {
  const std::scoped_lock lock(mutex_);
  const Unreduced unreduced(finding);
  const auto explains = [&](const SavedFinding& saved) {
    return !saved.is_known && any_identity(saved, [&](const Identity& each) {
      return summary_.fails_for(saved) ? unreduced.may_be(each) : unreduced.matches_fully(each);
    });
  };
  return std::ranges::any_of(summary_.findings, explains) || known_.may_accept(unreduced);
}

bool Ledger::has_failing_finding() const {
  const std::scoped_lock lock(mutex_);
  return summary_.has_failing_finding();
}

bool Ledger::has_in_op(const Identity& bug, const std::string& op) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(summary_.findings, [&](const SavedFinding& saved) {
    return any_identity(saved, [&](const Identity& each) {
      return each.op == op && each.trigger == bug.trigger && each.sign.kind == bug.sign.kind;
    });
  });
}

std::vector<Identity> Ledger::lethal_identities() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Identity> identities;
  for (const SavedFinding& saved : summary_.findings) {
    if (!saved.bug.is_reduced) continue;
    const auto add = [&](Identity identity) {
      // With a trigger that can kill, a wrong value is a stray access that did not.
      const auto kills_alike = [&](const Identity& each) {
        return Symptom(each.sign).is_lethal() && each.trigger == identity.trigger &&
               (!each.trigger.empty() || each.title == identity.title);
      };
      if (!any_identity(saved, kills_alike)) return;
      // Nobody has accepted the bug in the other ops, so they must not be hidden.
      if (saved.is_known) identity.ops = {identity.op};
      identities.push_back(std::move(identity));
    };
    add(saved.bug.identity);
    for (const Variant& variant : saved.variants) add(variant.identity);
  }
  return identities;
}

void Ledger::tell(const std::string& news) const {
  const std::scoped_lock lock(mutex_);
  audience_.on_news(news);
}

void Ledger::amend(const std::function<void(Summary&)>& change) {
  const std::scoped_lock lock(mutex_);
  change(summary_);
}

Summary Ledger::update(const Totals& totals, std::uint64_t coverage, bool is_last) {
  const std::size_t corpus = folder_.corpus_size();
  const std::scoped_lock lock(mutex_);
  summary_.seconds = seconds();
  summary_.totals = totals;
  summary_.corpus = corpus;
  summary_.stale = known_.stale();
  // The last moment is always the present one.
  std::vector<Moment>& history = summary_.history;
  const bool is_first = history.empty();
  if (history.size() > 1 && history.back().seconds - history.end()[-2].seconds < history_period_)
    history.pop_back();
  history.push_back(
      {summary_.seconds, totals.programs, corpus, coverage, summary_.findings.size()});
  if (history.size() > kMostMoments) {
    std::erase_if(history, [at = 0](const Moment&) mutable { return at++ % 2 == 1; });
    history_period_ *= 2;
  }
  sort_stably(summary_.findings, [](const SavedFinding& saved) {
    return std::pair(rank_of(saved.worst().sign), !saved.bug.catalog.name.empty());
  });
  if (!std::exchange(is_list_current_, true)) summary_.list = folder_.save_known(summary_);
  folder_.save(summary_, is_first || is_last);
  audience_.on_progress(summary_);
  return summary_;
}

}  // namespace strain::fuzz
