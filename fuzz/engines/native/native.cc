#include "fuzz/engines/native/native.h"

#include <algorithm>

#include "fuzz/engines/native/late_device.h"
#include "fuzz/engines/native/ops.h"
#include "fuzz/engines/native/words.h"
#include "strain/memory/device_memory.h"

namespace strain::fuzz {
namespace {

namespace engine = ::strain;
using engine::Tensor;
using native::kEngineDTypes;
using native::to_engine;

class NativeAdapter final : public Adapter {
 public:
  explicit NativeAdapter(int threads) : threads_(threads) {}

  EngineInfo info() const override {
    // docs/ops.md promises 2 ulps, for the engine's own functions and those of the C library.
    return {.name = "native",
            .version = STRAIN_VERSION + choices_,
            .contract = {.function_ulps = 2,
                         .refuses_self_overlap = true,
                         .refuses_misshapen_out = true,
                         .refuses_out_with_grad = true,
                         .refuses_atomically = true,
                         .differentiates_partial_scatter = true,
                         .differentiates_every_call = true,
                         .has_usual_kinks = true,
                         .converts_to_nearest = true,
                         .keeps_gradients_in_f32 = true,
                         .floors_as_python = true,
                         .picks_first_of_ties = true,
                         .takes_huge_tensors = !device_,
                         // docs/threads.md and docs/autograd.md. The late device is for one thread.
                         .calls_concurrently = !device_,
                         .differentiates_concurrently = true,
                         .configures_concurrently = true},
            .gradients = true,
            .threads = threads_,
            .promises = {{"takes_numbers_in_f32", 1, "add"},
                         {"takes_numbers_in_f32", 1, "sub"},
                         {"takes_numbers_in_f32", 1, "mul"},
                         {"takes_numbers_in_f32", 1, "div"},
                         {"takes_numbers_in_f32", 1, "floor_divide"}},
            .dtypes = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8", "bool", "i8"},
            .has_cache = true};
  }

  void configure(std::string_view key, std::string_view value) override {
    if (key == "cpu") {
      set_instruction_set(instruction_set_named(value));
      cpu_ = to_string(instruction_set());
      choices_.append("+").append(cpu_);
    } else if (key == "device") {
      if (value != "simulated") {
        throw Unsupported("native has no device '" + std::string(value) +
                          "': it computes on cpu or simulated");
      }
      device_.emplace();
      choices_.append("+").append(value);
    } else {
      Adapter::configure(key, value);
    }
  }

  bool supports(std::string_view op, Form /*form*/) const override { return native::has_op(op); }

  Handle wrap(const Buffer& buffer) override {
    const Layout& layout = buffer.layout;
    const engine::DType dtype = to_engine(layout.dtype);
    const engine::Buffer memory =
        engine::Buffer::borrow(device_ ? LateDevice::kDevice : Device::cpu(), buffer.storage,
                               buffer.elements * size_of(dtype));
    const Tensor tensor = from_buffer(memory, dtype, layout.shape, layout.strides, layout.offset);
    return buffer.requires_grad ? set_requires_grad(tensor) : tensor;
  }

  std::vector<Handle> apply(const Call& call) override {
    std::vector<Tensor> operands;
    for (std::size_t k = 0; device_ && k < call.operands.size(); ++k)
      operands.push_back(call.operand<Tensor>(k));
    std::vector<Handle> results;
    run(operands, [&] { results = native::run_op(call); });
    return results;
  }

  Description describe(const Handle& handle) override {
    const auto& tensor = std::any_cast<const Tensor&>(handle);
    const auto dtype = std::find(kEngineDTypes.begin(), kEngineDTypes.end(), tensor.dtype()) -
                       kEngineDTypes.begin();
    const std::int64_t skipped =
        tensor.numel() == 0 ? 0 : tensor.storage_offset() * size_of(tensor.dtype());
    return {static_cast<const std::byte*>(tensor.address()) - skipped,
            {static_cast<DType>(dtype), Ints(tensor.shape().begin(), tensor.shape().end()),
             Ints(tensor.strides().begin(), tensor.strides().end()), tensor.storage_offset()}};
  }

  Failure classify(const std::exception& error) const override {
    const bool is_refusal = dynamic_cast<const Error*>(&error) != nullptr &&
                            dynamic_cast<const SyncError*>(&error) == nullptr;
    return {is_refusal ? Failure::Kind::refusal : Failure::Kind::internal, error.what()};
  }

  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
    std::optional<Tensor> seed;
    if (cotangent != nullptr) seed = std::any_cast<const Tensor&>(*cotangent);
    run(seed ? std::vector{*seed} : std::vector<Tensor>(),
        [&] { engine::backward(std::any_cast<const Tensor&>(root), seed, retain_graph); });
  }

  std::optional<Handle> grad(const Handle& leaf) override {
    std::optional<Tensor> gradient = engine::grad(std::any_cast<const Tensor&>(leaf));
    if (!gradient) return std::nullopt;
    run({}, [&] { gradient = clone(*gradient); });
    return *gradient;
  }

  void set_threads(int count) override {
    if (count != num_threads()) set_num_threads(count);
    // Generated tensors are mostly tiny, and would never reach the pool at the usual grain.
    set_grain_size(count > 1 ? 1 : usual_grain_);
  }

  void clear_cache() override { empty_cache(device_ ? LateDevice::kDevice : Device::cpu()); }

  std::optional<Spelling> spelling(Dialect dialect) const override {
    if (dialect != Dialect::cpp) return std::nullopt;
    return native::spelling_for(cpu_, device_.has_value());
  }

  std::string spell(const Call& call, Dialect /*dialect*/) const override {
    return native::spell_op(call);
  }

 private:
  void run(const std::vector<Tensor>& operands, FunctionRef<void()> call) {
    device_ ? device_->run(operands, call) : call();
  }

  int threads_;
  std::optional<LateDevice> device_;
  std::string cpu_;
  std::string choices_;
  std::int64_t usual_grain_ = grain_size();
};

}  // namespace

std::unique_ptr<Adapter> make_native_adapter(int threads) {
  return std::make_unique<NativeAdapter>(threads);
}

}  // namespace strain::fuzz
