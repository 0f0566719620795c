// The lines for what the engine promises beside values: that modes go with work, and that a wide
// graph's backward pass stays small.

#include <fmt/core.h>

#include <array>
#include <atomic>

#include "fuzz/selftest/layers/stage.h"
#include "fuzz/selftest/script/modes.h"

// Absent from the build that counts lines, which has no sanitizer.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace strain::fuzz::layers {
namespace {

using Inputs = std::vector<Tensor>;

/// Sets the pool's size and the grain for one line.
class Parallelism {
 public:
  Parallelism(int threads, std::int64_t grain) {
    set_num_threads(threads);
    set_grain_size(grain);
  }
  ~Parallelism() {
    set_num_threads(threads_);
    set_grain_size(grain_);
  }

 private:
  int threads_ = num_threads();
  std::int64_t grain_ = grain_size();
};

void run_modes(Stage& stage) {
  const Parallelism parallelism(3, 1);
  const std::string& work = stage.word("work");
  std::optional<SeenModes> expected;
  std::atomic<bool> is_wrong = false;
  const auto look = [&] {
    yield();
    if (SeenModes() != expected) is_wrong = true;
  };
  const auto loop = [&] { parallel_for(0, 3, 1, [&](std::int64_t, std::int64_t) { look(); }); };
  const engine::Function looking = {"looking", [](const Inputs& in) { return in[0]; },
                                    [&](const Tensor& gradient, const Inputs&, const Tensor&) {
                                      look();
                                      return std::vector<std::optional<Tensor>>{gradient};
                                    }};
  const Tensor leaf = set_requires_grad(ones(1));
  const Tensor branches = apply_function(looking, {leaf}) + apply_function(looking, {leaf});

  const SeenModes outside;
  Future<void> task;
  Event kernel;
  {
    const ScriptModes modes(stage.fields());
    expected.emplace();
    if (work == "backward") expected->records = false;
    if (work == "kernel" && !stage.flag("stream")) expected->stream.reset();
    if (work == "loop") loop();
    if (work == "task") task = submit(loop);
    if (work == "kernel") kernel = current_stream(Device::simulated()).launch("look", {}, {}, loop);
    if (work == "backward") backward(branches);
  }
  // The scopes have ended, and the work may not have started.
  if (task.valid()) task.get();
  kernel.synchronize();
  if (is_wrong) stage.fail(Kind::wrong_mode, kWrongModes, work);
  if (SeenModes() != outside)
    stage.fail(Kind::wrong_mode, "work leaves its modes to its waiter", work);
}

/// One step of a branch, which is linear in `from`. `at` is the branch's number.
struct Step {
  Tensor (*apply)(const Tensor& from, std::int64_t at);
  bool is_view;
};

constexpr std::int64_t kSide = 128;
constexpr std::int64_t kWeightBytes = kSide * kSide * sizeof(double);

/// These keep the weight's size.
constexpr std::array<Step, 6> kWholeSteps = {{
    {[](const Tensor& t, std::int64_t) { return transpose(t, 0, 1); }, true},
    {[](const Tensor& t, std::int64_t) { return squeeze(unsqueeze(t, 0), 0); }, true},
    {[](const Tensor& t, std::int64_t) { return slice(t, 1, 0); }, true},
    {[](const Tensor& t, std::int64_t) { return clone(t); }, false},
    {[](const Tensor& t, std::int64_t at) { return t * (at % 3 + 1); }, false},
    {[](const Tensor& t, std::int64_t) { return t - t * 2; }, false},
}};

Tensor index_of(const Dims& shape, std::int64_t at) { return full(shape, at, engine::DType::kI64); }

/// These give a row or two.
constexpr std::array<std::pair<std::string_view, Step>, 7> kReads = {{
    {"matmul",
     {[](const Tensor& t, std::int64_t) { return matmul(ones(kSide, t.dtype()), t); }, false}},
    {"sum", {[](const Tensor& t, std::int64_t) { return sum(t, 0); }, false}},
    {"select", {[](const Tensor& t, std::int64_t at) { return select(t, 0, at); }, true}},
    {"slice", {[](const Tensor& t, std::int64_t at) { return slice(t, 1, at, at + 2); }, true}},
    {"diagonal",
     {[](const Tensor& t, std::int64_t at) { return diagonal(t, at % 2 * 2 - 1); }, true}},
    {"index_select",
     {[](const Tensor& t, std::int64_t at) { return index_select(t, 0, index_of(2, at)); }, false}},
    {"gather",
     {[](const Tensor& t, std::int64_t at) { return gather(t, 1, index_of({kSide, 1}, at)); },
      false}},
}};

Tensor joined(const std::string& how, const Inputs& branches) {
  if (how == "stack") return stack(branches);
  if (how == "cat") return cat(branches);
  Tensor total = branches[0];
  for (const Tensor& next : std::span(branches).subspan(1)) {
    total = how == "sum" ? total + next : next - total;
  }
  return total;
}

/// What a pass asks of the allocator.
struct Cost {
  std::int64_t peak = 0;
  std::int64_t total = 0;
};

Cost cost_of_backward(const Tensor& output) {
  const auto held = [] {
    const auto count = __sanitizer_get_current_allocated_bytes;
    return count == nullptr ? 0 : static_cast<std::int64_t>(count());
  };
  Cost cost;
  const std::int64_t before = held();
  const AllocationGate gate([&](Device /*device*/, std::size_t size) {
    cost.peak = std::max(cost.peak, held() + static_cast<std::int64_t>(size) - before);
    cost.total += static_cast<std::int64_t>(size);
    return true;
  });
  backward(output);
  return cost;
}

void run_wide(Stage& stage) {
  const Parallelism parallelism(num_threads(), kSide * kSide);
  const auto& [read_name, read] = stage.choice("read", kReads);
  std::vector<Step> steps(stage.integer("depth"));
  for (Step& step : steps) step = stage.random.among(kWholeSteps);
  steps.push_back(read);

  // Whole numbers, so that every sum is exact.
  engine::Random random(stage.random.bits());
  const Tensor weight =
      set_requires_grad(floor(rand({kSide, kSide}, random, engine::DType::kF64) * 9));
  Tensor source = weight;
  Inputs branches;
  for (std::int64_t at = 0; at < stage.integer("width"); ++at) {
    if (stage.flag("recurrent")) source = source + weight;
    Tensor value = source;
    for (const Step& step : steps) value = step.apply(value, at);
    branches.push_back(value);
  }
  const Tensor output = sum(joined(stage.word("join"), branches));
  const Cost cost = cost_of_backward(output);

  // The output is linear in the weight.
  if (item<double>(sum(grad(weight).value() * weight)) != item<double>(output)) {
    stage.fail(Kind::wrong_gradient, "the gradient of a wide graph is wrong");
  }
  // At any width: a dozen whole gradients, the 1 MiB of branches that run early, and as much again
  // for the explorer's own records.
  constexpr std::int64_t kMostBytes = 12 * kWeightBytes + (2 << 20);
  if (cost.peak > kMostBytes) {
    stage.fail(Kind::excess_memory, "backward holds the gradients of many branches at once",
               fmt::format("{} bytes, for a weight of {}", cost.peak, kWeightBytes));
  }
  const bool reads_parts = std::ranges::all_of(steps, &Step::is_view) ||
                           (steps.size() == 1 && read_name != "matmul" && read_name != "sum");
  if (reads_parts && !stage.flag("recurrent") && cost.total > kMostBytes) {
    stage.fail(Kind::excess_memory, "backward makes a whole gradient for each part that was read",
               fmt::format("{} bytes in all, for a weight of {}", cost.total, kWeightBytes));
  }
}

}  // namespace

Uses runtime_uses() {
  std::vector<Field> modes = ScriptModes::fields();
  modes.push_back(word_field("work", {"task", "loop", "kernel", "backward"}));
  return {
      {{.name = "modes", .fields = modes, .most = 2}, run_modes},
      {{.name = "wide",
        .fields = {integer_field("width", 40, 1, 100, {3, 9, 40, 40}),
                   integer_field("depth", 0, 0, 3, {0, 1}), choice_field("read", kReads),
                   word_field("join", {"stack", "cat", "sum", "chain"}), flag_field("recurrent")},
        .most = 1,
        .percent = 25},
       run_wide},
  };
}

}  // namespace strain::fuzz::layers
