#include "strain/fuzz/driver.h"

#include <deque>

#include "fuzz/model/format.h"
#include "fuzz/model/shape.h"
#include "fuzz/ops/table.h"
#include "fuzz/worker/programs/mirrored_adapter.h"

namespace strain::fuzz {

struct Driver::State {
  /// Gives what `action` does, and throws what the adapter says that its exception means.
  auto call(const auto& action) {
    try {
      return action(*adapter);
    } catch (const Unsupported& lack) {
      throw Refusal(lack.what());
    } catch (const std::exception& error) {
      const Failure failure = adapter->classify(error);
      if (failure.kind == Failure::Kind::internal) throw std::runtime_error(failure.message);
      throw Refusal(failure.message);
    }
  }

  // An adapter may borrow these for as long as a program runs.
  std::deque<Attributes> attributes;
  std::deque<std::vector<std::byte>> zeros;
  std::unique_ptr<Adapter> adapter;
};

Driver::Driver(const std::map<std::string, std::string>& settings)
    : state_(std::make_unique<State>()) {
  if (load_engine != nullptr) load_engine({});
  state_->adapter = open_adapter(make_adapter(), settings);
}

Driver::~Driver() = default;

Handle Driver::wrap(const Buffer& buffer) {
  return state_->call([&](Adapter& adapter) { return adapter.wrap(buffer); });
}

std::vector<Handle> Driver::apply(std::string_view op, Form form,
                                  std::vector<const Handle*> operands, const Handle* out,
                                  Attributes attributes, std::vector<Meant> results,
                                  DType compute) {
  const Op* row = find_op(op);
  if (row == nullptr) throw std::invalid_argument(unknown_op(op));
  const Arguments arguments(state_->attributes.emplace_back(std::move(attributes)), row->defaults);
  const Call call{row->name,          form,   std::move(operands), out, arguments,
                  std::move(results), compute};
  return state_->call([&](Adapter& adapter) { return adapter.apply(call); });
}

void Driver::backward(const Handle& root, const Handle& cotangent, bool retain_graph) {
  state_->call([&](Adapter& adapter) {
    adapter.backward(root, cotangent.has_value() ? &cotangent : nullptr, retain_graph);
  });
}

Handle Driver::grad(const Handle& leaf) {
  const std::optional<Handle> gradient =
      state_->call([&](Adapter& adapter) { return adapter.grad(leaf); });
  if (gradient) return *gradient;
  const Layout like = layout(leaf);
  const std::int64_t elements = count(like.shape);
  auto& zeros = state_->zeros.emplace_back((elements + 1) * format_of(like.dtype).bytes);
  return wrap({zeros.data(), elements, {like.dtype, like.shape, contiguous_strides(like.shape)}});
}

void Driver::clear_cache() {
  state_->call([](Adapter& adapter) { adapter.clear_cache(); });
}

void Driver::set_threads(int count) {
  try {
    state_->call([&](Adapter& adapter) { adapter.set_threads(count); });
  } catch (const Refusal&) {
    // Strain too goes on where an engine lacks the count with which a program starts.
    if (count != state_->adapter->info().threads) throw;
  }
}

void Driver::defer() {
  state_->call([](Adapter& adapter) { adapter.defer(); });
}

void Driver::evaluate_all(const std::vector<Handle*>& outputs) {
  state_->call([&](Adapter& adapter) { adapter.evaluate(outputs); });
}

Layout Driver::layout(const Handle& tensor) { return state_->adapter->describe(tensor).layout; }

const void* Driver::address(const Handle& tensor) {
  const auto [storage, layout] = state_->adapter->describe(tensor);
  return static_cast<const std::byte*>(storage) + layout.offset * format_of(layout.dtype).bytes;
}

std::string Driver::dtype(const Handle& tensor) {
  return std::string(name_of(layout(tensor).dtype));
}

std::vector<long double> Driver::read(const Handle& tensor) {
  const auto [storage, layout] = state_->adapter->describe(tensor);
  std::vector<long double> elements;
  for (const std::int32_t position : strided_positions(layout.shape, layout.strides, layout.offset))
    elements.push_back(load(static_cast<const std::byte*>(storage), position, layout.dtype));
  return elements;
}

}  // namespace strain::fuzz
