#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "fuzz/engines/libtorch/lacks.h"
#include "strain/fuzz/adapter.h"

namespace at {
class Tensor;
}

namespace strain::fuzz::libtorch {

class Device;

/// libtorch, one op at a time.
class Eager : public Adapter {
 public:
  Eager();
  ~Eager() override;

  EngineInfo info() const override;
  bool supports(std::string_view op, Form form) const override;
  void configure(std::string_view key, std::string_view value) override;
  void set_threads(int count) override;

  Handle wrap(const Buffer& buffer) override;
  std::vector<Handle> apply(const Call& call) override;
  Description describe(const Handle& handle) override;
  std::size_t storage_bytes(const Handle& handle) override;
  void download(const Handle& handle, void* host, std::size_t bytes) override;
  Failure classify(const std::exception& error) const override;
  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override;
  std::optional<Handle> grad(const Handle& leaf) override;

 protected:
  static const at::Tensor& tensor_of(const Handle& handle);
  /// Runs `work` and gives a handle for each of its tensors.
  std::vector<Handle> run(const std::function<std::vector<at::Tensor>()>& work);

  /// Says that all the lines of a program are about to run as one, with these dtypes among them.
  void attempt_whole(DTypeSet dtypes);
  /// The dtypes in which the call computes and gives its results.
  static DTypeSet computed_dtypes(const Call& call);

 private:
  /// The dtypes of the program's lines that `backward` may revisit. Its handles share the set, so
  /// the next program starts a new one.
  std::shared_ptr<DTypeSet> recorded_dtypes();
  /// Adds to those, and gives them all.
  DTypeSet record(DTypeSet dtypes);

  std::recursive_mutex mutex_;
  std::weak_ptr<DTypeSet> recorded_;
  /// Null where kernels work on the harness's own buffers.
  std::unique_ptr<Device> device_;
  /// What `configure` chose, as the version shows it.
  std::string choices_;
  int threads_ = 0;
};

}  // namespace strain::fuzz::libtorch
