#include "fuzz/oracle/engine_side.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "fuzz/model/random.h"
#include "fuzz/ops/huge.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/evidence.h"

namespace strain::fuzz {
namespace {

/// Up to 16 microseconds, and mostly far less, so that over the rounds each part of one line meets
/// each part of another.
std::chrono::nanoseconds delay_of(int round, int thread) {
  Random random(Random::mix(round) + thread);
  return std::chrono::nanoseconds(round == 0 ? 0 : random.below(1 << random.between(4, 14)));
}

}  // namespace

EngineSide::~EngineSide() {
  const Inside inside(*this);
  results_.clear();
  handles_.clear();
}

std::optional<Failure> EngineSide::attempt(const std::function<void(Adapter&)>& action) {
  const Inside inside(*this);
  try {
    action(adapter_);
    return std::nullopt;
  } catch (const Unsupported& lack) {
    return Failure{Failure::Kind::unsupported, lack.what()};
  } catch (const std::exception& error) {
    return adapter_.classify(error);
  } catch (...) {
    return Failure{Failure::Kind::internal, "an exception that is no std::exception"};
  }
}

bool EngineSide::supports(const Line& line, const Plan& plan) const {
  if (line.op.role != Role::compute && line.op.role != Role::create) return true;
  return (line.op.role == Role::create || adapter_.supports(line.op.name, line.form)) &&
         (plan.results.empty() || computes_in(adapter_, line.op, plan.compute));
}

bool EngineSide::supports(const Op& op, Form form, DType compute) const {
  return adapter_.supports(op.name, form) && computes_in(adapter_, op, compute);
}

const Handle& EngineSide::operator[](std::string_view name) const {
  const auto found = handles_.find(name);
  return found == handles_.end() ? (*main_)[name] : found->second;
}

EngineSide::Order EngineSide::order_for(const Line& line, const Plan& plan) {
  Call call{line.op.name, line.form, {}, nullptr, line.args, {}, filed_dtype(line, plan)};
  if (plan.has_result()) {
    call.results.reserve(plan.results.size());
    for (const Result& result : plan.results) call.results.push_back({result.dtype, result.shape});
    if (plan.lead > 0) call.results[0].shape[0] += plan.lead;
  }
  return {&line.instruction, line.op.role, std::move(call)};
}

void EngineSide::add_tensors(const Instruction& instruction, Call& call) const {
  call.operands.reserve(instruction.operands.size());
  for (const std::string& name : instruction.operands) call.operands.push_back(&(*this)[name]);
  if (call.form == Form::out) call.out = &(*this)[instruction.out];
}

Call EngineSide::call_for(const Line& line, const Plan& plan) const {
  Call call = order_for(line, plan).call;
  add_tensors(line.instruction, call);
  return call;
}

std::optional<Failure> EngineSide::run(Order order) {
  Call& call = order.call;
  if (order.role == Role::compute) {
    // That is done out here, where memory comes from the harness's own heap.
    add_tensors(*order.instruction, call);
    return attempt([&](Adapter& adapter) {
      results_ = adapter.apply(call);
      if (call.form != Form::plain)
        results_.assign(1, call.form == Form::out ? *call.out : *call.operands[0]);
    });
  }
  const std::vector<std::string>& names = order.instruction->operands;
  return attempt([&](Adapter& adapter) {
    switch (order.role) {
      case Role::backward:
        return adapter.backward((*this)[names[0]], names.size() > 1 ? &(*this)[names[1]] : nullptr,
                                call.arguments.flag("retain_graph"));
      case Role::grad:
        if (auto gradient = adapter.grad((*this)[names[0]]))
          results_.push_back(*std::move(gradient));
        return;
      case Role::drop:
        handles_.erase(names[0]);
        return;
      case Role::cache:
        return adapter.clear_cache();
      default:
        return adapter.set_threads(static_cast<int>(call.arguments.integer("n")));
    }
  });
}

std::optional<Failure> EngineSide::run_together(const std::vector<Order>& orders, int round,
                                                const Instruction*& failed) {
  struct Lane {
    std::optional<EngineSide> side;
    std::optional<Failure> failure;
    const Instruction* latest = nullptr;
  };
  const Inside inside(*this);
  // The main thread tells its observer that the engine runs, for all of them.
  Observer nobody;
  std::map<int, Lane> lanes;
  for (const Order& order : orders)
    lanes[order.instruction->thread].side.emplace(adapter_, nobody).main_ = this;
  // Waking from a sleep would take longer than most lines do.
  std::atomic<std::size_t> arrived = 0;
  const auto work = [&](int thread, Lane& lane) {
    for (++arrived; arrived < lanes.size();) std::this_thread::yield();
    const auto start = std::chrono::steady_clock::now() + delay_of(round, thread);
    while (std::chrono::steady_clock::now() < start) {
    }
    for (const Order& order : orders) {
      if (order.instruction->thread != thread || lane.failure) continue;
      lane.failure = lane.side->run(order);
      lane.side->bind(*(lane.latest = order.instruction));
    }
  };
  adapter_.wait([&] {
    std::vector<std::jthread> threads;
    threads.reserve(lanes.size());
    for (auto& [thread, lane] : lanes) threads.emplace_back(work, thread, std::ref(lane));
  });
  for (auto& [thread, lane] : lanes) {
    handles_.merge(lane.side->handles_);
    if (!lane.failure) continue;
    failed = lane.latest;
    return lane.failure;
  }
  return std::nullopt;
}

std::optional<Failure> EngineSide::wrap(const Line& line, const Tensor& tensor) {
  // The arena's memory is the engine's to write.
  Buffer buffer{const_cast<std::byte*>(tensor.storage->live),
                tensor.storage->elements,
                {tensor.dtype, tensor.shape, tensor.strides, line.args.integer("offset")},
                tensor.is_leaf};
  if (const Storage& storage = *tensor.storage; storage.sparse != nullptr) {
    const Layout& layout = buffer.layout = huge_layout(buffer.layout, storage.gap, storage.lead);
    buffer.storage = storage.sparse;
    buffer.elements =
        static_cast<std::int64_t>(extent(layout.shape, layout.strides, layout.offset));
  }
  return attempt([&](Adapter& adapter) { results_.push_back(adapter.wrap(buffer)); });
}

std::optional<Failure> EngineSide::evaluate(const std::set<std::string>& kept,
                                            const std::set<std::string>& outputs) {
  return attempt([&](Adapter& adapter) {
    results_.clear();
    std::erase_if(handles_, [&](const auto& named) { return !kept.contains(named.first); });
    std::vector<Handle*> wanted;
    for (auto& [name, handle] : handles_) {
      if (outputs.contains(name)) wanted.push_back(&handle);
    }
    adapter.evaluate(wanted);
  });
}

Description EngineSide::describe(const Handle& tensor) {
  const Inside inside(*this);
  return adapter_.describe(tensor);
}

void EngineSide::bind(const Instruction& instruction) {
  const std::vector<std::string>& names = instruction.results;
  for (std::size_t k = results_.size(); k < names.size(); ++k) {
    const Inside inside(*this);
    handles_.erase(names[k]);
  }
  for (std::size_t k = 0; k < std::min(results_.size(), names.size()); ++k) {
    Handle& slot = handles_[names[k]];
    const Inside inside(*this);
    slot = std::move(results_[k]);
  }
  const Inside inside(*this);
  results_.clear();
}

}  // namespace strain::fuzz
