#include "sanitizers/run/listener.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "fuzz/program/text.h"
#include "sanitizers/run/executable.h"

namespace strain::fuzz::run {
namespace {

using preload::Channel;
using preload::kInjectionNames;
using Pairs = std::vector<std::pair<std::string_view, std::string>>;

template <typename Number>
Number number_in(std::string_view text, int base = 10) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

std::string value_of(const Pairs& pairs, std::string_view key) {
  const auto found = std::ranges::find(pairs, key, &Pairs::value_type::first);
  return found == pairs.end() ? "" : found->second;
}

Address address_in(const std::string& frame) {
  return {frame.substr(frame.find(' ') + 1), number_in<std::uint64_t>(frame, 16)};
}

std::vector<Address> frames_in(const Pairs& pairs) {
  std::vector<Address> stack;
  for (const auto& [key, value] : pairs)
    if (key == "frame") stack.push_back(address_in(value));
  return stack;
}

std::optional<Injection> injection_named(std::string_view name) {
  const auto* found = std::ranges::find(kInjectionNames, name);
  if (found == kInjectionNames.end()) return std::nullopt;
  return static_cast<Injection>(found - kInjectionNames.begin());
}

RawReport report_in(const Pairs& pairs) {
  RawReport report{value_of(pairs, "checker"), value_of(pairs, "kind"), value_of(pairs, "title")};
  std::string label;
  for (const auto& [key, value] : pairs) {
    if (key == "label") label = value;
    if (key == "detail") report.details.push_back({label, value});
    if (key == "stack") report.stacks.push_back({value});
    if (key == "frame" && !report.stacks.empty())
      report.stacks.back().addresses.push_back(address_in(value));
    if (key == "stuck") report.is_stuck = true;
  }
  return report;
}

/// The checkers give times in microseconds on the steady clock.
Cycle cycle_in(const Pairs& pairs, std::chrono::steady_clock::time_point started) {
  Cycle cycle{report_in(pairs), {}, !value_of(pairs, "kept-apart").empty()};
  for (const auto& [key, value] : pairs) {
    if (key != "step") continue;
    std::istringstream numbers(value);
    Step& step = cycle.steps.emplace_back();
    std::int64_t time = 0;
    numbers >> std::hex >> time >> step.thread;
    for (preload::Point* point : {&step.since, &step.outermost, &step.nesting})
      numbers >> point->stack >> point->visit;
    const auto elapsed = std::chrono::microseconds(time) - started.time_since_epoch();
    step.seconds = std::chrono::duration<double>(elapsed).count();
  }
  return cycle;
}

Crash crash_in(const Pairs& pairs) {
  return {number_in<int>(value_of(pairs, "signal")), value_of(pairs, "program"),
          value_of(pairs, "thread"), value_of(pairs, "cause"), frames_in(pairs)};
}

Crash with_python_stack(Crash crash, const Pairs& pairs) {
  crash.is_python_thread = !value_of(pairs, "own").empty();
  for (const auto& [key, value] : pairs)
    if (key == "line") crash.python_lines.push_back(value);
  return crash;
}

std::filesystem::path program_in(const Pairs& pairs) {
  const std::string name = value_of(pairs, "program");
  std::filesystem::path path =
      find_program(name, value_of(pairs, "search"), value_of(pairs, "folder"));
  return path.empty() ? std::filesystem::path(name) : path;
}

}  // namespace

std::string describe(const Site& site) {
  return fmt::format("{}@{}", kInjectionNames[static_cast<std::size_t>(site.injection)],
                     describe(site.address));
}

Site parse_site(const std::string& text) {
  const std::size_t at = text.find('@');
  const std::size_t plus = text.rfind("+0x");
  const std::optional<Injection> injection = injection_named(text.substr(0, at));
  if (injection && at < plus && plus != std::string::npos) {
    Site site{
        *injection,
        {text.substr(at + 1, plus - at - 1), number_in<std::uint64_t>(text.substr(plus + 3), 16)}};
    if (describe(site) == text) return site;
  }
  throw std::runtime_error(fmt::format(
      "--site: '{}' is not of the form wake@program+0x1a2b, with one of {} before the @", text,
      joined(kInjectionNames, ", ")));
}

std::string path_for_others(const Descriptor& file) {
  return fmt::format("/proc/{}/fd/{}", std::filesystem::read_symlink("/proc/self").string(),
                     file.get());
}

Listener::Listener(const std::set<Checker>& checkers, const Disturbance& disturbance) {
  if (disturbance.sites.size() > preload::Settings::kMostSites)
    throw std::runtime_error(fmt::format("more than {} sites", preload::Settings::kMostSites));
  channel_->magic = Channel::kMagic;
  preload::Settings& settings = channel_->settings;
  for (const Checker checker : checkers) settings.is_on[static_cast<std::size_t>(checker)] = true;
  settings.seed = disturbance.seed;
  settings.wakes = disturbance.wakes;
  settings.delays = disturbance.delays;
  for (const auto& [injection, address] : disturbance.sites) {
    settings.sites[settings.site_count++] =
        preload::site_key(injection, preload::code_key(address.module, address.offset));
  }
  const Drive& drive = disturbance.drive;
  for (const preload::Stop& stop : drive.stops) settings.stops.at(settings.stop_count++) = stop;
  settings.shortest_stop_microseconds = std::llround(drive.shortest_seconds * 1e6);
  settings.longest_stop_microseconds = std::llround(drive.longest_seconds * 1e6);
  const Schedule& schedule = disturbance.schedule;
  preload::Schedule& shared = settings.schedule;
  if (schedule.departures.size() > shared.departures.size())
    throw std::runtime_error(
        fmt::format("a schedule has at most {} switches", shared.departures.size()));
  shared.strategy = schedule.strategy;
  shared.is_traced = schedule.is_traced;
  shared.length = schedule.length;
  shared.patience_microseconds = std::llround(schedule.patience_seconds * 1e6);
  shared.departure_count = schedule.departures.size();
  std::ranges::partial_sort_copy(schedule.departures, shared.departures);
}

std::string Listener::path() const { return path_for_others(channel_.file()); }

void Listener::expect_command(int process, const std::filesystem::path& program) {
  command_ = process;
  reported_.unseen[process] = program;
}

void Listener::take_crash(int process, const Crash& crash) {
  if (process == command_) {
    reported_.crash = crash;
  } else {
    reported_.child_crashes.push_back(crash);
  }
}

const CheckerOutput& Listener::read(bool is_over) {
  const std::uint64_t used = channel_->log_used;
  const std::uint64_t end = std::min<std::uint64_t>(used, Channel::kLogBytes);
  while (read_ + sizeof(preload::Envelope) <= end) {
    const auto& envelope = *reinterpret_cast<preload::Envelope*>(&channel_->log[read_]);
    const bool is_complete = envelope.is_complete;
    const std::uint32_t size = envelope.size;
    // A sender that was killed before it wrote the size left zeros, which are empty envelopes.
    if ((!is_complete && !is_over) || read_ + preload::room_for_message(size) > end) break;
    if (is_complete) take({&channel_->log[read_ + sizeof envelope], size});
    read_ += preload::room_for_message(size);
  }
  reported_.has_lost_messages = used > Channel::kLogBytes;
  reported_.counts = {};
  for (const Channel::Tally& tally : channel_->tallies)
    for (std::size_t i = 0; i < preload::kCounters; ++i) reported_.counts[i] += tally.counts[i];
  if (is_over) {
    for (const auto& [process, crash] : std::exchange(unfinished_crashes_, {}))
      take_crash(process, crash);
    const preload::Turns& turns = channel_->turns;
    const auto first = [](const auto& all, std::uint64_t count) {
      return std::vector(all.begin(), all.begin() + std::min<std::uint64_t>(count, all.size()));
    };
    reported_.departures = first(turns.departures, turns.departure_count);
    reported_.decisions = first(turns.decisions, turns.decision_count);
  }
  return reported_;
}

void Listener::take(std::string_view message) {
  const std::vector<std::string_view> fields = split(message, '\0');
  Pairs pairs;
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2)
    pairs.emplace_back(fields[i], fields[i + 1]);
  if (pairs.empty()) return;
  const std::string_view type = pairs[0].first;
  const int process = number_in<int>(pairs[0].second);

  if (type == "loaded") {
    ++reported_.programs;
    loaded_.insert(process);
    reported_.unseen.erase(process);
  } else if (type == "exec") {
    reported_.unseen[process] = program_in(pairs);
  } else if (type == "exec-failed") {
    reported_.unseen.erase(process);
  } else if (type == "spawned") {
    // The child may well have spoken before its parent.
    const int child = number_in<int>(value_of(pairs, "child"));
    if (!loaded_.contains(child)) reported_.unseen[child] = program_in(pairs);
  } else if (type == "report" && !value_of(pairs, "step").empty()) {
    reported_.cycles.push_back(cycle_in(pairs, started_));
  } else if (type == "report") {
    reported_.is_stuck |= reported_.reports.emplace_back(report_in(pairs)).is_stuck;
  } else if (type == "crash" && value_of(pairs, "python").empty()) {
    take_crash(process, crash_in(pairs));
  } else if (type == "crash") {
    unfinished_crashes_[process] = crash_in(pairs);
  } else if (type == "python-stack") {
    if (auto entry = unfinished_crashes_.extract(number_in<int>(value_of(pairs, "of"))))
      take_crash(entry.key(), with_python_stack(entry.mapped(), pairs));
  } else if (type == "end-run") {
    reported_.is_to_be_ended = true;
  } else if (type == "switch") {
    reported_.switches.push_back({value_of(pairs, "text"), value_of(pairs, "then"),
                                  !value_of(pairs, "chosen").empty(), frames_in(pairs)});
  } else if (type == "escape") {
    reported_.escapes.insert(value_of(pairs, "text"));
  } else if (type == "stop-ended") {
    reported_.has_stop_ended = true;
  } else if (type == "note" || type == "blind" || type == "partly-blind") {
    (type == "note"    ? reported_.notes
     : type == "blind" ? reported_.blind_spots
                       : reported_.partial_views)
        .emplace(value_of(pairs, "checker"), value_of(pairs, "text"));
  } else if (const auto injection = injection_named(value_of(pairs, "injection"))) {
    reported_.injections.emplace(*injection, frames_in(pairs));
  }
}

}  // namespace strain::fuzz::run
