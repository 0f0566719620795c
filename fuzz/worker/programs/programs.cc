// The `programs` target: generated tensor programs, on whichever adapter is linked in.

#include <algorithm>

#include "fuzz/generator/generator.h"
#include "fuzz/generator/mutator.h"
#include "fuzz/generator/thresholds.h"
#include "fuzz/ops/check.h"
#include "fuzz/ops/memory_need.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/heap_filler.h"
#include "fuzz/oracle/oracle.h"
#include "fuzz/output/export/export.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/survey.h"
#include "fuzz/worker/memory.h"
#include "fuzz/worker/own_heap.h"
#include "fuzz/worker/programs/batches.h"
#include "fuzz/worker/programs/mirrored_adapter.h"
#include "fuzz/worker/programs/observers.h"
#include "fuzz/worker/programs/probe.h"
#include "fuzz/worker/programs/samples.h"
#include "fuzz/worker/programs/schedules.h"

namespace strain::fuzz {
namespace {

/// From this `--memory` on, a campaign has room for results of over 2^31 elements.
constexpr std::uint64_t kMiBForLead = 8192;

/// Checks less than `load_program`, since the run itself meets whatever else is wrong.
Program read_quickly(std::string_view input) {
  Program program = parse_program(input);
  std::for_each(program.begin(), program.end(), check_signature);
  return program;
}

class Programs final : public Target {
 public:
  explicit Programs(Host& host)
      : host_(host),
        rows_(host.status),
        adapter_(open_adapter(make_adapter(), host.settings)),
        oracle_(*adapter_),
        vocabulary_(*adapter_, host.ops) {
    for (const std::string& name : host.ops) {
      if (find_op(name) == nullptr) throw std::runtime_error(unknown_op(name));
    }
    if (vocabulary_.ops().empty())
      throw std::runtime_error("the engine has none of the ops to fuzz");
    if (host.status.memory_limit.get() >= kMiBForLead) vocabulary_.allow_lead();
    if (host.is_concurrent && !oracle_.info().contract.calls_concurrently)
      throw std::runtime_error(
          "--concurrent needs an engine that promises calls_concurrently, and " +
          oracle_.info().name + " does not");
    if (host.is_concurrent) vocabulary_.keep_to_concurrent();
    const double slow_call_ms = std::clamp(oracle_.info().slow_call_seconds * 1e3, 0.0, 1e9);
    host.status.slow_call_ms.set(static_cast<std::uint64_t>(slow_call_ms));
    if (oracle_.info().programs_per_compile > 0)
      batches_.emplace(oracle_, *adapter_, vocabulary_, rows_);
    host.status.compiles_slowly.set(batches_ ? 1 : 0);
    host.status.outside_engine.set(1);
    fill_new_heap_with(kHeapFiller);
  }

  TargetInfo info() const override {
    TargetInfo info{"programs", oracle_.info().name, oracle_.info().version};
    for (const Op* op : vocabulary_.ops()) info.ops.push_back(op->spelling());
    for (const Op* op : vocabulary_.derivatives()) info.ops.push_back(op->spelling());
    for (const DType dtype : kDTypes) {
      if (!adapter_->computes_in("tensor", dtype)) info.lacked_dtypes.emplace_back(name_of(dtype));
    }
    return info;
  }

  bool keeps_without_running(std::string_view input) override {
    if (!batches_ || batches_->has_offered(input)) return false;
    const OwnHeap own_heap;
    batches_->add_parent(read_or_nothing(input));
    return true;
  }

  std::optional<Finding> run(std::string_view input) override {
    const OwnHeap own_heap;
    host_.status.needed_memory.set(0);
    if (batches_) return batches_->run_offered();
    Guide guide(rows_);
    // The lines are counted by their newlines, to leave out those that are skipped.
    if (!input.starts_with("strain 1\n")) host_.status.input.set(plain_text(input));
    if (input != latest_input_) {
      latest_ = read_quickly(input);
      latest_input_ = input;
    }
    // One way for each program is enough over a campaign. A replay tries them all.
    Random random(host_.status.programs.get());
    return judge(latest_, guide, draw_way(oracle_.info(), random));
  }

  std::optional<Finding> replay(std::string_view input) override {
    host_.status.outside_engine.set(1);
    Narrator narrator(host_, rows_, oracle_.info().runs_only_whole);
    // Until the need is known, all that the worker holds is Strain's own.
    host_.status.needed_memory.set(host_.status.memory_limit.get());
    MemoryNeed need(oracle_.info());
    const Program program = load_program(input, &need);
    host_.status.needed_memory.set(0);
    claim_memory(host_.status, need.bytes(), need.line());
    return judge(program, narrator, ways_in(host_.status));
  }

  std::optional<Finding> probe(Request request, std::string_view input) override {
    host_.status.outside_engine.set(1);
    host_.status.needed_memory.set(0);
    return run_probe(request, read_quickly(input), oracle_, host_, rows_);
  }

  std::uint64_t variety(const Finding& finding) const override {
    const OwnHeap own_heap;
    const std::optional<Survey> seen = survey(finding);
    const Traits counted = host_.status.wants_all_traits.get() != 0 ? ~Traits{0} : kMarkedTraits;
    return seen ? Random::mix(seen->traits & counted) : 0;
  }

  void conform(int first) override {
    run_samples(host_, rows_, *adapter_, vocabulary_, oracle_, first);
  }

  std::string reproducer(const ExportRequest& request,
                         const std::string& sanitizer) const override {
    return fuzz::reproducer(request, {*adapter_, sanitizer, host_.settings});
  }

  void learn(std::span<const std::uint32_t> constants) override {
    for (const Instruction& line : latest_) {
      const Op& op = *find_op(line.op);
      if (op.role == Role::compute) host_.thresholds->add(op, constants);
    }
  }

  std::optional<std::string> mutate(std::string_view input, Random& random) override {
    const OwnHeap own_heap;
    if (batches_) return batches_->offer(random);
    // A child mostly runs its parent's lines again, so early on a new program finds more. This is
    // the count of programs at which the campaign is halfway to its lasting share of those.
    constexpr std::int64_t kYouth = 40'000;
    const auto age = static_cast<std::int64_t>(host_.status.programs.get());
    if (host_.is_concurrent || random.below(kYouth + age) < kYouth || random.percent(25))
      return offer(generate(vocabulary_, random));
    if (host_.thresholds != nullptr && random.percent(2))
      return offer(host_.thresholds->aim(vocabulary_, random));
    return offer(fuzz::mutate(read_or_nothing(input), vocabulary_, random));
  }

  std::optional<std::string> cross(std::string_view first, std::string_view second,
                                   Random& random) override {
    // libFuzzer picks the crossover as often as the mutator, which is the more useful by far.
    if (batches_ || host_.is_concurrent || random.percent(94)) return mutate(first, random);
    const OwnHeap own_heap;
    return offer(fuzz::cross(read_or_nothing(first), read_or_nothing(second), vocabulary_, random));
  }

 private:
  /// Gives the text for libFuzzer, which runs it next. That need not be parsed again.
  std::string offer(Program program) {
    latest_ = std::move(program);
    int line = 1;
    for (Instruction& instruction : latest_) instruction.line = ++line;
    return latest_input_.emplace(print_program(latest_));
  }

  /// libFuzzer mostly mutates the input that it has just run.
  Program read_or_nothing(std::string_view input) {
    if (input == latest_input_) {
      latest_input_.reset();
      return std::exchange(latest_, {});
    }
    try {
      return read_quickly(input);
    } catch (const ProgramError&) {
      return {};
    }
  }

  std::optional<Finding> judge(const Program& program, Observer& observer, Ways ways) {
    Watch prober(rows_);
    return oracle_.judge(program, observer, prober, ways);
  }

  Host& host_;
  StatusRows rows_;
  std::unique_ptr<Adapter> adapter_;
  Oracle oracle_;
  Vocabulary vocabulary_;
  std::optional<Batches> batches_;
  /// The input that was last made or run, and its program.
  std::optional<std::string> latest_input_;
  Program latest_;
};

}  // namespace

std::unique_ptr<Target> make_target(Host& host) {
  if (host.explores && !controls_schedules())
    throw std::runtime_error(
        "--explore needs libstrain_preload.so in LD_PRELOAD, where `strain` puts it");
  choose_schedule(0);
  return std::make_unique<Programs>(host);
}

}  // namespace strain::fuzz
