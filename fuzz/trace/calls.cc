#include "fuzz/trace/calls.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/campaign/remainder.h"
#include "fuzz/campaign/triage.h"
#include "fuzz/ops/check.h"
#include "fuzz/output/files.h"
#include "fuzz/output/order.h"
#include "fuzz/program/file.h"

namespace strain::fuzz::trace {
namespace {

namespace fs = std::filesystem;

std::string program_of(const Call& call, bool with_data) {
  return with_data && !call.with_data.empty() ? read_input(call.with_data) : call.program;
}

/// Judges calls on one device.
class Examiner {
 public:
  Examiner(const Choice& choice, const CheckSettings& settings, const Stopwatch& watch,
           Check& check)
      : limits_(settings.limits),
        check_(check),
        fuzzer_(choose({}, choice)),
        info_(describe(fuzzer_)),
        catalog_(settings.catalog, info_),
        bench_(fuzzer_, [&] { return watch.seconds() > settings.seconds; }),
        triage_(fuzzer_, limits_, [] { return false; }, &catalog_) {
    check.engine = label_of(info_);
  }

  void judge(const Call& call) {
    const ReplayEntry entry{call.place, fuzzer_, info_,
                            bench_.run(program_of(call, true), limits_)};
    const std::string why = why_unjudged(entry);
    if (!why.empty()) {
      ++check_.unjudged[why];
      return;
    }
    ++check_.judged;
    check_.with_data += call.with_data.empty() ? 0 : 1;
    if (entry.replay.finding) add(*entry.replay.finding, call);
  }

 private:
  static std::string why_unjudged(const ReplayEntry& entry) {
    const Replay& replay = entry.replay;
    if (replay.finding) return {};
    if (replay.was_stopped) return "the time ran out; give a longer --time";
    if (replay.rejection) return "they need more --memory";
    throw_if_failed(entry);
    if (!why_unchecked(entry).empty()) return "the engine torch does not run them";
    const bool is_undecided = std::ranges::count(replay.notes, "undecided", &LineNote::outcome) > 0;
    return is_undecided ? "the oracle has no bound for them" : "";
  }

  void add(const Finding& finding, const Call& call) {
    // Calls of one op with one symptom are reduced once.
    auto [known, is_new] = by_symptom_.try_emplace(finding.title());
    if (is_new) {
      std::vector<Bug> bugs = triage_.diagnose(up_to_failure(finding), {.runs = 5});
      if (bugs.empty()) triage_.grade(bugs.emplace_back(unexamined(finding)));
      const auto same =
          std::ranges::find(check_.bugs, bugs.back().identity.title,
                            [](const MetBug& each) { return each.bug.identity.title; });
      known->second = same - check_.bugs.begin();
      if (same == check_.bugs.end()) check_.bugs.push_back({bugs.back(), fuzzer_, {}});
    }
    std::vector<std::string>& places = check_.bugs[known->second].places;
    if (std::ranges::count(places, call.place) == 0) places.push_back(call.place);
  }

  Limits limits_;
  Check& check_;
  Fuzzer fuzzer_;
  TargetInfo info_;
  BugCatalog catalog_;
  Bench bench_;
  Triage triage_;
  std::map<std::string, std::size_t> by_symptom_;
};

}  // namespace

void keep_valid_calls(Events& events) {
  std::erase_if(events.calls, [&](const Call& call) {
    try {
      load_program(call.program);
      return false;
    } catch (const ProgramError&) {
      ++events.lacking[(call.is_gradient ? "the gradient of " : "") + call.op];
      return true;
    }
  });
}

void prepare_folder(const fs::path& folder) {
  fs::create_directories(folder);
  check_errno(access(folder.c_str(), W_OK) == 0, folder);
  for (const fs::path& entry : entries_of(folder)) {
    if (entry.extension() == ".strain") {
      throw std::runtime_error(
          fmt::format("{}: the folder holds programs already; remove them, or choose another",
                      folder.string()));
    }
  }
}

std::size_t save_calls(const std::vector<Call>& calls, const fs::path& folder, bool with_data) {
  for (const Call& call : calls) {
    const std::string name = fmt::format("{:05}-{}{}.strain", &call - calls.data() + 1, call.op,
                                         call.is_gradient ? "-gradient" : "");
    write_whole(folder / name, program_of(call, with_data), true);
  }
  return std::ranges::count_if(
      calls, [&](const Call& call) { return with_data && !call.with_data.empty(); });
}

Check check_calls(const Events& events, const CheckSettings& settings) {
  std::vector<Call> calls = events.calls;
  sort_stably(calls, [](const Call& call) { return std::pair(call.is_gradient, call.elements); });
  Check check;
  const Stopwatch watch;
  std::map<bool, Examiner> examiners;
  for (const Call& call : calls) {
    const Choice choice{
        .engine = "torch", .device = call.is_on_cuda ? "cuda" : "", .python = events.python};
    examiners.try_emplace(call.is_on_cuda, choice, settings, watch, check)
        .first->second.judge(call);
  }
  sort_stably(check.bugs, [](const MetBug& each) { return each.bug.severity(); });
  return check;
}

}  // namespace strain::fuzz::trace
