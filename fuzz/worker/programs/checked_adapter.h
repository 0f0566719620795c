#pragma once

#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// An adapter as the harness uses it. Its `info` has been checked, and has the promises in its
/// contracts. No dtype reaches the adapter unless that lists it.
class CheckedAdapter : public Adapter {
 public:
  /// For an adapter that has been configured. Throws std::runtime_error for a mistake in its info.
  explicit CheckedAdapter(std::unique_ptr<Adapter> inner);

  EngineInfo info() const override { return info_; }
  bool computes_in(std::string_view op, DType dtype) const override {
    return takes(dtype) && inner_->computes_in(op, dtype);
  }
  Handle wrap(const Buffer& buffer) override;
  std::vector<Handle> apply(const Call& call) override;

  bool supports(std::string_view op, Form form) const override {
    return inner_->supports(op, form);
  }
  Description describe(const Handle& tensor) override { return inner_->describe(tensor); }
  Failure classify(const std::exception& error) const override { return inner_->classify(error); }
  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
    inner_->backward(root, cotangent, retain_graph);
  }
  std::optional<Handle> grad(const Handle& leaf) override { return inner_->grad(leaf); }
  void set_threads(int count) override { inner_->set_threads(count); }
  void set_mode(int index) override { inner_->set_mode(index); }
  std::uint64_t places_reached() override { return inner_->places_reached(); }
  void clear_cache() override { inner_->clear_cache(); }
  void wait(const std::function<void()>& join) override { inner_->wait(join); }
  void defer() override { inner_->defer(); }
  void evaluate(const std::vector<Handle*>& outputs) override { inner_->evaluate(outputs); }
  std::size_t storage_bytes(const Handle& tensor) override { return inner_->storage_bytes(tensor); }
  void download(const Handle& tensor, void* host, std::size_t bytes) override {
    inner_->download(tensor, host, bytes);
  }
  std::optional<Spelling> spelling(Dialect dialect) const override {
    return inner_->spelling(dialect);
  }
  std::string spell(const Call& call, Dialect dialect) const override {
    return inner_->spell(call, dialect);
  }

 private:
  bool takes(DType dtype) const { return takes_[static_cast<std::size_t>(dtype)]; }
  void unsupported_unless_taken(DType dtype) const;

  std::unique_ptr<Adapter> inner_;
  EngineInfo info_;
  std::vector<bool> takes_;
};

}  // namespace strain::fuzz
