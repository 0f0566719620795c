#include "fuzz/engines/libtorch/eager.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <c10/util/Logging.h>
#include <torch/version.h>

#include "fuzz/engines/libtorch/capability.h"
#include "fuzz/engines/libtorch/contracts.h"
#include "fuzz/engines/libtorch/derivatives.h"
#include "fuzz/engines/libtorch/device.h"
#include "fuzz/engines/libtorch/dtypes.h"
#include "fuzz/engines/libtorch/overloads.h"
#include "fuzz/program/derivative.h"

namespace strain::fuzz::libtorch {
namespace {

/// What a handle holds.
struct Held {
  at::Tensor tensor;
  std::shared_ptr<DTypeSet> recorded;
};

struct SilentWarnings final : c10::WarningHandler {
#if TORCH_VERSION_MAJOR >= 2
  void process(const c10::Warning& /*warning*/) override {}
  void install() { c10::WarningUtils::set_warning_handler(this); }
#else
  void process(const c10::SourceLocation& /*where*/, const std::string& /*message*/,
               bool /*verbatim*/) override {}
  void install() { c10::Warning::set_warning_handler(this); }
#endif
};

/// The dtypes of this thread's latest work, which `classify` is asked about.
thread_local DTypeSet attempted;

/// Each thread has a handler of its own.
void silence_warnings() {
  static SilentWarnings warnings;
  warnings.install();
}

}  // namespace

Eager::Eager() {
  // An error's backtrace takes milliseconds to make, and is never shown.
  c10::SetStackTraceFetcher([] { return std::string(); });
  silence_warnings();
}

Eager::~Eager() = default;

EngineInfo Eager::info() const {
  EngineInfo info{"libtorch", TORCH_VERSION + choices_, {}, true};
  info.dtypes.insert(info.dtypes.end(), {"i8", "i16", "f8e4m3", "f8e5m2"});
  info.dtypes.resize(kDTypes.size());
  info.has_device_memory = device_ != nullptr;
  if (device_ && device_->is_cuda()) {
    promise_for_cuda(info);
  } else {
    promise_for_cpu(info);
  }
  // The last two are from "Multithreaded Autograd", in the notes on autograd mechanics.
  for (const char* promise :
       {"takes_huge_tensors", "calls_concurrently", "differentiates_concurrently"})
    info.promises.push_back({promise, info.has_device_memory ? 0.0 : 1.0});
  return info;
}

bool Eager::supports(std::string_view op, Form /*form*/) const {
  return has_operator(primal_op(op)) && !(device_ && is_factory(op));
}

void Eager::configure(std::string_view key, std::string_view value) {
  if (key == "cpu") {
    choose_capability(value);
  } else if (key == "device") {
    if (value == "cpu") return;
    device_ = std::make_unique<Device>(value);
  } else {
    Adapter::configure(key, value);
  }
  choices_.append("+").append(value);
}

void Eager::set_threads(int count) {
  // Every program starts with this call. After one failed product, libtorch turns oneDNN off for
  // good.
  if (!at::globalContext().userEnabledMkldnn()) at::globalContext().setUserEnabledMkldnn(true);
  if (count != threads_) at::set_num_threads(threads_ = count);
}

// A tensor from as_strided would be a view, which autograd treats otherwise than a base.
Handle Eager::wrap(const Buffer& buffer) {
  const Layout& layout = buffer.layout;
  attempted = only(layout.dtype);
  const caffe2::TypeMeta type = c10::scalarTypeToTypeMeta(to_torch(layout.dtype));
  const std::size_t bytes = buffer.elements * type.itemsize();
  c10::Storage storage = device_
                             ? device_->upload(buffer.storage, bytes)
                             : c10::Storage(c10::Storage::use_byte_size_t(), bytes,
                                            c10::DataPtr(buffer.storage, at::kCPU), nullptr, false);
  const c10::DispatchKeySet keys(at::TensorOptions(storage.device()).computeDispatchKey());
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, type);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(layout.shape, layout.strides);
  tensor.unsafeGetTensorImpl()->set_storage_offset(layout.offset);
  if (buffer.requires_grad) tensor.set_requires_grad(true);
  return Held{std::move(tensor), recorded_dtypes()};
}

std::vector<Handle> Eager::apply(const Call& call) {
  attempted = computed_dtypes(call);
  bool is_recorded = false;
  std::vector<const Handle*> tensors = call.operands;
  if (call.out != nullptr) tensors.push_back(call.out);
  for (const Handle* handle : tensors) {
    attempted |= only(from_torch(tensor_of(*handle).scalar_type()));
    is_recorded = is_recorded || tensor_of(*handle).requires_grad();
  }
  if (is_recorded) record(attempted);
  if (order_of(call.op) == 0) return run([&] { return dispatch(call, tensor_of); });
  Tensors operands;
  for (const Handle* handle : tensors) operands.push_back(tensor_of(*handle));
  return run([&] { return Tensors{derivative(call, operands)}; });
}

Description Eager::describe(const Handle& handle) {
  const at::Tensor& tensor = tensor_of(handle);
  return {tensor.storage().data(),
          {from_torch(tensor.scalar_type()), tensor.sizes().vec(), tensor.strides().vec(),
           tensor.storage_offset()}};
}

std::size_t Eager::storage_bytes(const Handle& handle) {
  return tensor_of(handle).storage().nbytes();
}

void Eager::download(const Handle& handle, void* host, std::size_t bytes) {
  Device::download(tensor_of(handle).storage(), host, bytes);
}

Failure Eager::classify(const std::exception& error) const {
  const auto* own = dynamic_cast<const c10::Error*>(&error);
  const std::string message = own != nullptr ? own->what_without_backtrace() : error.what();
  const auto says = [&](std::string_view words) {
    return message.find(words) != std::string::npos;
  };
  if (says("INTERNAL ASSERT FAILED") || says("CUDA error"))
    return {Failure::Kind::internal, message};
  if (is_lack_of_kernel(message, attempted, sends_bf16_in_vain()))
    return {Failure::Kind::unsupported, message};
  // Python shows any std::exception as a RuntimeError, just as it does libtorch's own.
  return {Failure::Kind::refusal, message};
}

void Eager::backward(const Handle& root, const Handle* cotangent, bool retain_graph) {
  attempted = record({}) | only(from_torch(tensor_of(root).scalar_type()));
  run([&] {
    tensor_of(root).backward(cotangent == nullptr ? at::Tensor() : tensor_of(*cotangent),
                             retain_graph);
    return std::vector<at::Tensor>();
  });
}

std::optional<Handle> Eager::grad(const Handle& leaf) {
  const at::Tensor& gradient = tensor_of(leaf).grad();
  if (!gradient.defined()) return std::nullopt;
  return std::optional<Handle>(run([&] { return std::vector{gradient.clone()}; })[0]);
}

const at::Tensor& Eager::tensor_of(const Handle& handle) {
  return std::any_cast<const Held&>(handle).tensor;
}

void Eager::attempt_whole(DTypeSet dtypes) {
  attempted = dtypes;
  record(dtypes);
}

DTypeSet Eager::computed_dtypes(const Call& call) {
  DTypeSet dtypes = only(call.compute);
  for (const Meant& result : call.results) dtypes |= only(result.dtype);
  return dtypes;
}

DTypeSet Eager::record(DTypeSet dtypes) {
  const std::scoped_lock lock(mutex_);
  return *recorded_dtypes() |= dtypes;
}

std::shared_ptr<DTypeSet> Eager::recorded_dtypes() {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<DTypeSet> dtypes = recorded_.lock();
  if (!dtypes) recorded_ = dtypes = std::make_shared<DTypeSet>();
  return dtypes;
}

std::vector<Handle> Eager::run(const std::function<std::vector<at::Tensor>()>& work) {
  silence_warnings();
  std::vector<Handle> handles;
  for (at::Tensor& tensor : work())
    handles.emplace_back(Held{std::move(tensor), recorded_dtypes()});
  return handles;
}

}  // namespace strain::fuzz::libtorch
