#pragma once

#include <functional>

#include "fuzz/engines/native/native.h"

namespace strain::fuzz {

/// The native adapter, with a test's own code in place of `apply`.
class Tampered : public Adapter {
 public:
  using Apply = std::function<std::vector<Handle>(Adapter& native, const Call& call)>;

  /// With no `apply`, it is the native adapter.
  explicit Tampered(Apply apply = {}) : apply_(std::move(apply)) {}

  std::vector<Handle> apply(const Call& call) override {
    return apply_ ? apply_(*native_, call) : native_->apply(call);
  }

  /// A test may change what the adapter says of its engine.
  EngineInfo declared = make_native_adapter(1)->info();
  /// True from `defer` to `evaluate`. The native engine computes at once all the same.
  bool is_deferring = false;
  std::function<void()> before_wrap = [] {};

  EngineInfo info() const override { return declared; }
  void configure(std::string_view key, std::string_view value) override {
    native_->configure(key, value);
    declared = native_->info();
  }
  void defer() override { is_deferring = true; }
  void evaluate(const std::vector<Handle*>& /*outputs*/) override { is_deferring = false; }
  bool supports(std::string_view op, Form form) const override {
    return native_->supports(op, form);
  }
  Handle wrap(const Buffer& buffer) override {
    before_wrap();
    return native_->wrap(buffer);
  }
  Description describe(const Handle& tensor) override { return native_->describe(tensor); }
  Failure classify(const std::exception& error) const override { return native_->classify(error); }
  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
    native_->backward(root, cotangent, retain_graph);
  }
  std::optional<Handle> grad(const Handle& leaf) override { return native_->grad(leaf); }
  void set_threads(int count) override { native_->set_threads(count); }
  std::optional<Spelling> spelling(Dialect dialect) const override {
    return native_->spelling(dialect);
  }
  std::string spell(const Call& call, Dialect dialect) const override {
    return native_->spell(call, dialect);
  }

 private:
  std::unique_ptr<Adapter> native_ = make_native_adapter(1);
  Apply apply_;
};

}  // namespace strain::fuzz
