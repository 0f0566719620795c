#include "fuzz/campaign/resume.h"

#include <fmt/core.h>

namespace strain::fuzz {
namespace {

SavedFinding to_examine(const std::string& input, const std::string& path) {
  return {{.finding = {.input = input}, .identity = {}}, path};
}

/// The folder has a title for it already, which stays.
void regrade(Bug& bug, Triage& triage) {
  const Grading stored = bug.identity.sign.grading;
  triage.grade(bug);
  if (triage.is_stopped()) bug.identity.sign.grading = stored;
}

}  // namespace

std::vector<SavedFinding> resume(const Folder& folder, Ledger& ledger, Known& known,
                                 Triage& triage) {
  Remains remains = remains_in(folder.path());
  for (const std::string& note : remains.damage) ledger.tell(note);
  std::vector<SavedFinding>& unexamined = remains.unexamined;
  for (SavedFinding& saved : remains.findings) {
    const Bug& bug = saved.bug;
    // No replay can show that these are fixed.
    const bool stays = bug.finding.input.empty() || (bug.rate.runs > 0 && bug.rate.failed == 0);
    const bool was_measured = bug.rate.runs > 0;
    const bool fails = stays || (was_measured && triage.still_shows(bug)) || triage.is_stopped();
    const bool is_known = known.accepts(bug.identity, {bug.identity, bug.finding.input});
    // What was accepted is the way in which it failed then.
    const bool has_changed = fails && is_known && !stays && !triage.is_stopped() &&
                             triage.measure(bug.finding, Triage::kTries).failed == 0;
    const bool counts = fails && !has_changed;
    std::erase_if(saved.variants, [&](const Variant& variant) {
      const bool belongs =
          counts &&
          (!is_known || known.accepts(variant.identity, {variant.identity, variant.input}));
      if (!belongs) unexamined.push_back(to_examine(variant.input, variant.path));
      return !belongs;
    });
    if (counts) {
      if (!saved.is_graded && !stays) regrade(saved.bug, triage);
      triage.look_up(saved.bug);
      ledger.adopt(std::move(saved));
      continue;
    }
    ledger.amend([&](Summary& summary) { summary.set_aside.push_back(saved.path); });
    if (has_changed || !was_measured) {
      unexamined.push_back(std::move(saved));
    } else {
      ledger.tell(gives_no_finding(folder, saved.path));
    }
  }
  return std::move(unexamined);
}

std::string gives_no_finding(const Folder& folder, const std::string& path) {
  return fmt::format("{} gives no finding now, and is left as it is",
                     (folder.path() / path).string());
}

}  // namespace strain::fuzz
