// A fuzz target whose engine goes wrong as the variable FAULTS says: "neg=segv,abs=hang".
// With "neg=segv@strided" it does so only for such an input. The other triggers are "long", of 16
// elements or more, "threads", "chance", which is half of the time, "large" and "huge" for values,
// "callers" for a line with `thread=`, "far" for a shift, and "aliased" for an `out=`. With
// "tensor=segv" it dies of every tensor. "all" stands for each op that is not named, and "a+b"
// gives an op both faults. With "adapter=lists" the adapter spells `neg` on Python's lists, and too
// little in C++.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "fuzz/program/text.h"
#include "strain/strain.h"
#include "tests/fuzz/tampered.h"

namespace strain::fuzz {
namespace {

void overflow_the_heap() {
  std::vector<char> bytes(4);
  static_cast<volatile char*>(bytes.data())[bytes.size()] = 1;
}

void take_all_memory() {
  std::vector<std::string> blocks;
  while (blocks.size() < 1024) blocks.emplace_back(1 << 20, 'x');
  pause();
}

bool is_met(std::string_view trigger, Adapter& native, const Call& call) {
  const auto& input = call.operand<::strain::Tensor>(0);
  if (trigger == "large" || trigger == "huge")
    return item<bool>(gt(amax(input), trigger == "huge" ? 2e38 : 1e9));
  if (trigger == "far") return call.arguments.ints("shifts").at(0) > INT64_MAX / 2;
  if (trigger == "aliased") {
    if (call.out == nullptr) return false;
    const Description out = native.describe(*call.out);
    const Description in = native.describe(*call.operands[0]);
    const std::int64_t shift = out.layout.offset - in.layout.offset;
    return out.storage == in.storage && shift > 0 && shift < input.numel();
  }
  if (trigger == "strided") return !input.is_contiguous();
  if (trigger == "callers") return gettid() != getpid();
  if (trigger == "long") return input.numel() >= 16;
  return trigger == "threads" ? num_threads() > 1 : std::random_device()() % 2 == 0;
}

/// The first of `faults` whose trigger the call has.
std::string_view fault_for(std::string_view faults, Adapter& native, const Call& call) {
  for (const std::string_view fault : split(faults, '+')) {
    const std::size_t at = fault.find('@');
    if (at == std::string_view::npos || is_met(fault.substr(at + 1), native, call))
      return fault.substr(0, at);
  }
  return "";
}

/// The first element of a tensor of f32. Null for any other tensor.
volatile float* floats_of(Adapter& native, const Handle& tensor) {
  const Description given = native.describe(tensor);
  if (given.layout.dtype != DType::f32 || std::ranges::count(given.layout.shape, 0) > 0)
    return nullptr;
  return static_cast<float*>(const_cast<void*>(given.storage)) + given.layout.offset;
}

/// These faults make the result's first element wrong, and some of them touch memory besides.
void spoil(std::string_view fault, Adapter& native, const Call& call, const Handle& result) {
  volatile float* const x = floats_of(native, *call.operands[0]);
  volatile float* const y = floats_of(native, result);
  if (x == nullptr || y == nullptr) return;
  const std::unique_ptr<float, void (*)(void*)> block(
      static_cast<float*>(std::malloc(sizeof(float))), std::free);
  volatile float* volatile const scratch = block.get();
  const Layout layout = native.describe(result).layout;
  const bool has_gap = layout.shape.size() == 1 && layout.shape[0] > 1 && layout.strides[0] > 1;
  if (fault == "off") y[0] = y[0] * (1 + 0x1p-22F);
  if (fault == "noise") y[0] = static_cast<float>(100 + std::random_device()() % 1000);
  if (fault == "unwritten") y[0] = scratch[0];
  if (fault == "reads-heap") y[0] = scratch[2];
  if (fault == "reads-before") y[0] = x[-1];
  if (fault == "reads-after") y[0] = x[call.operand<::strain::Tensor>(0).numel()];
  if (fault != "spills" && (fault != "dense" || !has_gap)) return;
  y[0] = 7;
  // The first stays within what the C library has really set aside.
  (fault == "spills" ? scratch[2] : y[1]) = 7;
}

/// Whether the process has now seen more shapes than one program has, however often that runs.
bool is_late(Adapter& native, const Call& call) {
  static std::mutex mutex;
  static std::set<Ints> shapes;
  const std::scoped_lock lock(mutex);
  shapes.insert(native.describe(*call.operands[0]).layout.shape);
  return shapes.size() >= 200;
}

std::vector<Handle> apply_with(std::string_view faults, Adapter& native, Call call) {
  const std::string_view fault = fault_for(faults, native, call);
  if (fault == "segv" || (fault == "late-segv" && is_late(native, call))) std::raise(SIGSEGV);
  if (fault == "lacks") throw Unsupported("it is planted");
  if (fault == "refuses") static_cast<void>(transpose(call.operand<::strain::Tensor>(0), 0, 99));
  static volatile int* volatile nowhere = nullptr;
  if (fault == "null") *nowhere = 1;
  if (fault == "hang") pause();
  if (fault == "overflow") overflow_the_heap();
  if (fault == "memory") take_all_memory();
  if (fault == "exit") std::exit(0);
  if (fault == "abort") {
    std::fputs("\033[31mkernel 12 gave up\n", stderr);
    std::abort();
  }
  if (fault == "idle" && call.form == Form::out) return {};
  // At 0, cos has the value of exp and another slope, which would be a finding of its own.
  if (fault == "wrong") call.op = call.op == "exp" ? "sin" : "cos";
  std::vector<Handle> results = native.apply(call);
  if (!fault.empty()) spoil(fault, native, call, call.out != nullptr ? *call.out : results[0]);
  auto& y = std::any_cast<::strain::Tensor&>(results[0]);
  if (fault == "steep") y = y + (y - detach(y));
  static int calls = 0;
  if (fault == "restless") fill_(y, ++calls);
  // These two are no bugs: one ulp less in an f32, and other strides.
  if (fault == "nudged") y = y * (1 - 0x1p-24);
  if (fault == "by-columns") y = transpose(contiguous(transpose(y, 0, 1)), 0, 1);
  return results;
}

class OnLists final : public Tampered {
 public:
  using Tampered::Tampered;

  std::optional<Spelling> spelling(Dialect dialect) const override {
    Spelling spelling;
    spelling.tensor = "$data";
    if (dialect == Dialect::python) spelling.elements = "$x";
    return spelling;
  }
  std::string spell(const Call& call, Dialect /*dialect*/) const override {
    if (call.op != "neg") throw Unsupported("only neg is spelled");
    return "[-each for each in " + call.operand<Named>(0).name + "]";
  }
};

}  // namespace

std::unique_ptr<Adapter> make_adapter() {
  const char* list = std::getenv("FAULTS");
  std::map<std::string_view, std::string_view> faults;
  for (const std::string_view entry : split(list != nullptr ? list : "", ',')) {
    faults[split(entry, '=').front()] = split(entry, '=').back();
  }
  const auto apply = [faults](Adapter& native, const Call& call) mutable {
    return apply_with(faults[faults.contains(call.op) ? call.op : "all"], native, call);
  };
  auto adapter = faults["adapter"] == "lists" ? std::make_unique<OnLists>(apply)
                                              : std::make_unique<Tampered>(apply);
  if (faults["tensor"] == "segv") adapter->before_wrap = [] { std::raise(SIGSEGV); };
  return adapter;
}

}  // namespace strain::fuzz
