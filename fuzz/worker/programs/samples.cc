#include "fuzz/worker/programs/samples.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/generator/plain.h"
#include "fuzz/ops/check.h"
#include "fuzz/oracle/round_trip.h"
#include "fuzz/program/printer.h"
#include "fuzz/worker/programs/observers.h"

namespace strain::fuzz {
namespace {

constexpr int kSamplesOfAnOp = 24;
constexpr int kSamplesOfAnAttribute = 12;
constexpr int kSamplesOverOps = 48;

/// Keeps the outcome of the first line that did not plainly pass.
class Outcomes final : public Watch {
 public:
  using Watch::Watch;

  void leave(const Instruction& /*instruction*/, Outcome outcome, std::string_view why) override {
    if (outcome_ != Outcome::passed) return;
    outcome_ = outcome;
    why_ = why;
  }
  LineNote note() const {
    return {.source = "", .outcome = std::string(name_of(outcome_)), .why = why_};
  }

 private:
  Outcome outcome_ = Outcome::passed;
  std::string why_;
};

std::vector<std::string> traits_of(const Program& program) {
  std::vector<std::string> traits;
  for (const Attribute& attribute : program.back().attributes) {
    std::string& trait = traits.emplace_back(attribute.key + "=");
    if (const auto* flag = std::get_if<bool>(&attribute.value)) trait += *flag ? "true" : "false";
    if (const auto* word = std::get_if<std::string>(&attribute.value)) trait += *word;
  }
  return traits;
}

class Samples {
 public:
  Samples(Host& host, StatusRows& rows, Adapter& adapter, const Vocabulary& vocabulary,
          Oracle& oracle, int first)
      : host_(host),
        rows_(rows),
        adapter_(adapter),
        vocabulary_(vocabulary),
        oracle_(oracle),
        first_(first) {}

  void run() {
    // A compiler has no tensors outside a program.
    const bool has_tensors = !vocabulary_.engine().runs_only_whole;
    for (const DType dtype : kDTypes) {
      if (has_tensors && adapter_.computes_in("tensor", dtype)) run_round_trips(dtype);
    }
    for (const Op* op : vocabulary_.ops()) {
      for (const Form form : {Form::plain, Form::in_place, Form::out}) {
        if (vocabulary_.has(*op, form)) run_op(*op, form);
      }
    }
    for (int k = 0; k < kSamplesOverOps; ++k)
      run_over_ops(*vocabulary_.ops()[Random(k).below(std::ssize(vocabulary_.ops()))]);
  }

 private:
  bool takes(const Op& op, DType dtype) const {
    return op.dtypes.has(dtype) && vocabulary_.has(op, dtype);
  }

  DType usual_dtype(const Op& op) const {
    for (const DType dtype : {DType::f32, DType::f64, DType::i32, DType::i64}) {
      if (takes(op, dtype)) return dtype;
    }
    return *std::ranges::find_if(kDTypes, [&](DType dtype) { return takes(op, dtype); });
  }

  void run_op(const Op& op, Form form) {
    const std::string subject = std::string(op.name) + (form == Form::in_place ? "_"
                                                        : form == Form::out    ? " out="
                                                                               : "");
    PlainWish wish{op, form, usual_dtype(op)};
    for (int k = 0; k < kSamplesOfAnOp; ++k) run_program(subject, wish, true);
    // An optional attribute is rare among those. The other forms share the code that reads it.
    for (const Parameter& parameter : op.parameters) {
      wish.attribute = parameter.key;
      for (int k = 0; k < kSamplesOfAnAttribute && !parameter.required && form == Form::plain; ++k)
        run_program(subject, wish, true);
    }
  }

  /// The subjects that no one op stands for.
  void run_over_ops(const Op& op) {
    const Form form = vocabulary_.has(op, Form::plain) ? Form::plain : Form::in_place;
    const EngineInfo& engine = vocabulary_.engine();
    for (const DType dtype : kDTypes) {
      // What a view shows does not depend on how the engine reads its elements.
      if (takes(op, dtype) && op.formula)
        run_program(fmt::format("dtype {}", name_of(dtype)), {op, form, dtype});
    }
    if (engine.contract_of(op.name).survives_invalid)
      run_program(Sample::kInvalid, {op, form, usual_dtype(op), true});
    if (engine.gradients) run_program(Sample::kGradients, {op, form, usual_dtype(op), false, true});
  }

  void run_program(std::string_view subject, const PlainWish& wish, bool with_traits = false) {
    const int index = next_++;
    if (index < first_) return;
    host_.status.heartbeat.add();
    Random random(index);
    const std::optional<Program> drawn = plain_program(vocabulary_, wish, random);
    if (!drawn) return;
    const std::string text = print_program(*drawn);
    host_.send(Sample{index, std::string(subject),
                      with_traits ? traits_of(*drawn) : std::vector<std::string>(), text});
    Outcomes outcomes(rows_);
    Watch prober(rows_);
    // Each mode costs a compile, and all of them spell an op alike.
    const Ways ways = oracle_.info().modes.empty() ? Ways() : draw_way(oracle_.info(), random);
    const std::optional<Finding> finding =
        oracle_.judge(load_program(text), outcomes, prober, ways);
    finding ? host_.send(*finding) : host_.send(outcomes.note());
  }

  void run_round_trips(DType dtype) {
    for (const std::string_view layout :
         {"shape=[6]", "shape=[2,3]", "shape=[2,3] offset=3", "shape=[2,3] strides=[1,2]",
          "shape=[2,3] strides=[8,2]", "shape=[2,3] strides=[0,1]"}) {
      const int index = next_++;
      if (index < first_) continue;
      const std::string text = fmt::format("strain {}\nx = tensor dtype={} {} fill=arange\n",
                                           kProgramFormat, name_of(dtype), layout);
      host_.send(Sample{index, std::string(Sample::kTensors), {}, text});
      Outcomes outcomes(rows_);
      const std::optional<Finding> finding =
          check_round_trip(load_program(text)[0], adapter_, vocabulary_.engine(), outcomes);
      finding ? host_.send(*finding) : host_.send(outcomes.note());
    }
  }

  Host& host_;
  StatusRows& rows_;
  Adapter& adapter_;
  const Vocabulary& vocabulary_;
  Oracle& oracle_;
  int first_;
  int next_ = 0;
};

}  // namespace

void run_samples(Host& host, StatusRows& rows, Adapter& adapter, const Vocabulary& vocabulary,
                 Oracle& oracle, int first) {
  Samples(host, rows, adapter, vocabulary, oracle, first).run();
}

}  // namespace strain::fuzz
