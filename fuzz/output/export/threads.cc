#include "fuzz/output/export/threads.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

constexpr std::string_view kStartTogether = R"(
void start_together(std::atomic<int>& missing) {
  // The thread that comes last goes first, so they come in a random order.
  std::this_thread::sleep_for(std::chrono::microseconds(std::random_device()() % 200));
  // Waking from a sleep would take longer than most calls do.
  for (--missing; missing > 0;) std::this_thread::yield();
})";
constexpr std::string_view kStartTogetherInPython = R"(
def start_together(gate):
    """The thread that comes last goes first, so they come again in a random order."""
    gate.wait()
    time.sleep(os.urandom(1)[0] * 1e-6)
    gate.wait())";

}  // namespace

void Threads::add(const Step& step) {
  if (step.instruction.thread != 0)
    return waiting_[step.instruction.thread].push_back(latest_ = &step);
  if (step.op->role != Role::create) finish();
  write_(step);
}

std::vector<std::string> Threads::kept_of(const Steps& steps) const {
  std::set<std::string> read;
  if (script_.witness) read.insert(script_.witness->id);
  for (const Step* later = latest_ + 1; later != script_.steps.data() + script_.steps.size();
       ++later) {
    for (const Variable& operand : later->operands) read.insert(operand.id);
    if (later->destination) read.insert(later->destination->id);
  }
  std::vector<std::string> kept;
  for (const Step* step : steps)
    std::ranges::copy_if(ids_of(step->results), std::back_inserter(kept),
                         [&](const std::string& id) { return read.contains(id); });
  return kept;
}

void Threads::start(const std::string& name, const std::string& gate, const Steps& steps) {
  const bool is_python = code_.is_python();
  code_.open(is_python ? fmt::format("def {}()", name)
                       : fmt::format("auto {} = std::async(std::launch::async, [&]", name));
  code_.statement(fmt::format("start_together({})", gate));
  for (const Step* step : steps) write_(*step);
  if (const std::string kept = joined(kept_of(steps), ", "); !kept.empty())
    code_.statement(is_python ? fmt::format("return [{}]", kept)
                              : fmt::format("return std::make_tuple({})", kept));
  code_.close(");");
  if (is_python)
    code_.statement(fmt::format("{0} = concurrent.futures.ThreadPoolExecutor().submit({0})", name));
}

void Threads::finish() {
  if (waiting_.empty()) return;
  const bool is_python = code_.is_python();
  for (const char* each : is_python ? std::vector{"concurrent.futures", "os", "threading", "time"}
                                    : std::vector{"<atomic>", "<chrono>", "<future>", "<random>",
                                                  "<thread>", "<tuple>"})
    code_.include(each);
  code_.define(is_python ? kStartTogetherInPython : kStartTogether);
  const std::string gate = code_.fresh("start_gate");
  code_.declare(gate,
                is_python ? fmt::format("threading.Barrier({})", waiting_.size())
                          : std::to_string(waiting_.size()),
                "std::atomic<int>");
  std::map<int, std::string> names;
  for (const auto& [thread, steps] : waiting_)
    start(names[thread] = code_.fresh(fmt::format("thread_{}", thread)), gate, steps);
  for (const auto& [thread, steps] : waiting_) {
    const std::string join = names[thread] + (is_python ? ".result()" : ".get()");
    const std::vector<std::string> kept = kept_of(steps);
    const std::string made = kept.empty() ? "" : code_.fresh("made_there");
    kept.empty() ? code_.statement(join) : code_.declare(made, join);
    for (std::size_t k = 0; k < kept.size(); ++k)
      code_.declare(kept[k], is_python ? fmt::format("{}[{}]", made, k)
                                       : fmt::format("std::get<{}>({})", k, made));
  }
  waiting_.clear();
}

}  // namespace strain::fuzz::exporting
