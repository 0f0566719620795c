// A fuzz target whose engine goes wrong as the variable FAULTS says: "neg=segv,abs=hang".
// With "neg=segv@strided" it does so only for such an input. The other triggers are "long", of 16
// elements or more, "threads", and "chance", which is half of the time. With "tensor=segv" it dies
// of every tensor. "all" stands for each op that is not named, and "a+b" gives an op both faults.
// With "adapter=lists" the adapter spells `neg` on Python's lists, and too little in C++.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>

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

bool is_met(std::string_view trigger, const ::strain::Tensor& input) {
  if (trigger == "strided") return !input.is_contiguous();
  if (trigger == "long") return input.numel() >= 16;
  return trigger == "threads" ? num_threads() > 1 : std::random_device()() % 2 == 0;
}

/// The first of `faults` whose trigger the call has.
std::string_view fault_for(std::string_view faults, const Call& call) {
  for (const std::string_view fault : split(faults, '+')) {
    const std::size_t at = fault.find('@');
    if (at == std::string_view::npos ||
        is_met(fault.substr(at + 1), call.operand<::strain::Tensor>(0)))
      return fault.substr(0, at);
  }
  return "";
}

std::vector<Handle> apply_with(std::string_view faults, Adapter& native, Call call) {
  const std::string_view fault = fault_for(faults, call);
  static int calls = 0;
  if (fault == "segv" || (fault == "late-segv" && ++calls == 200)) std::raise(SIGSEGV);
  if (fault == "lacks") throw Unsupported("it is planted");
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
  auto& y = std::any_cast<::strain::Tensor&>(results[0]);
  if (fault == "steep") y = y + (y - detach(y));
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
