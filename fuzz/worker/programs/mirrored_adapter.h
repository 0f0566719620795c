#pragma once

#include "fuzz/worker/programs/checked_adapter.h"

namespace strain::fuzz {

/// Shows an engine with device memory as one with host memory, which is all that the oracle reads.
/// Each storage has a host copy, and every copy is downloaded again after each call that may have
/// written to the device. The copy of a wrapped buffer is that buffer.
class MirroredAdapter final : public CheckedAdapter {
 public:
  using CheckedAdapter::CheckedAdapter;

  Handle wrap(const Buffer& buffer) override;
  std::vector<Handle> apply(const Call& call) override;
  Description describe(const Handle& tensor) override;
  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override;
  std::optional<Handle> grad(const Handle& leaf) override;
  void defer() override;
  void evaluate(const std::vector<Handle*>& outputs) override;

 private:
  struct Mirror;
  struct Held;

  static Held& held_in(const Handle& handle);
  Handle hold(Handle inner, std::shared_ptr<Mirror> mirror = nullptr);
  /// Runs `work`, and then `refresh`, even if it throws.
  template <typename Work>
  void refreshing(const Work& work);
  void refresh() noexcept;
  std::optional<Description> try_describe(const Held& held);

  /// In the order in which they were made, so that a wrapped tensor comes before its views.
  std::vector<std::weak_ptr<Held>> tensors_;
  bool is_deferring_ = false;
};

/// `adapter`, configured with `settings`, as a CheckedAdapter or a MirroredAdapter.
std::unique_ptr<Adapter> open_adapter(std::unique_ptr<Adapter> adapter,
                                      const std::map<std::string, std::string>& settings = {});

}  // namespace strain::fuzz
