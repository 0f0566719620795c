#include <strain/fuzz/adapter.h>

#include "layered.h"

namespace strain::fuzz {
namespace {

struct Held {
  Description place;
  std::shared_ptr<std::vector<float>> owner;
};

class Layered final : public Adapter {
 public:
  EngineInfo info() const override {
    return {.name = "layered",
            .version = "1",
            .contract = {.survives_invalid = false, .has_views = false},
            .max_rank = 1,
            .dtypes = {"f32"}};
  }

  bool supports(std::string_view op, Form form) const override {
    return form == Form::plain && (op == "neg" || op == "sum");
  }

  Handle wrap(const Buffer& buffer) override { return Held{{buffer.storage, buffer.layout}, {}}; }

  std::vector<Handle> apply(const Call& call) override {
    const auto& [storage, layout] = call.operand<Held>(0).place;
    if (layout.shape.size() != 1 || layout.strides[0] != 1)
      throw Unsupported("it takes dense vectors");
    const std::span x(static_cast<const float*>(storage) + layout.offset, layout.shape[0]);
    const auto y = std::make_shared<std::vector<float>>(
        call.op == "neg" ? layered::negated(x) : layered::total(x, threads_));
    const Ints& shape = call.results[0].shape;
    return {Held{{y->data(), {DType::f32, shape, Ints(shape.size(), 1)}}, y}};
  }

  Description describe(const Handle& tensor) override {
    return std::any_cast<const Held&>(tensor).place;
  }
  Failure classify(const std::exception& error) const override {
    return {Failure::Kind::internal, error.what()};
  }
  void set_threads(int count) override { threads_ = count; }

 private:
  int threads_ = 1;
};

}  // namespace

std::unique_ptr<Adapter> make_adapter() { return std::make_unique<Layered>(); }

}  // namespace strain::fuzz
