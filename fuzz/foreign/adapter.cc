#include "fuzz/foreign/adapter.h"

#include <fmt/core.h>

#include <array>
#include <iterator>
#include <set>
#include <sstream>

#include "fuzz/foreign/call.h"
#include "fuzz/foreign/spelling.h"
#include "fuzz/model/format.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/derivative.h"
#include "fuzz/program/dtype.h"

namespace strain::fuzz {
namespace {

/// What a handle holds. The last copy releases the engine's tensor.
using Owned = std::shared_ptr<const StrainHandle>;

StrainHandle number_of(const Handle& handle) { return *std::any_cast<const Owned&>(handle); }

std::vector<std::string> words_in(const char* text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

std::string or_empty(const char* text) { return text != nullptr ? text : ""; }

class ForeignAdapter final : public Adapter {
 public:
  explicit ForeignAdapter(const Table& table) : table_(table) {}

  void configure(std::string_view key, std::string_view value) override {
    if (table_.configure == nullptr) return Adapter::configure(key, value);
    table_.check(table_.configure(std::string(key).c_str(), std::string(value).c_str()));
  }

  EngineInfo info() const override {
    const StrainInfo given = table_.read_info();
    EngineInfo info{given.name, given.version, {}};
    info.gradients = table_.backward != nullptr;
    info.runs_whole = table_.defer != nullptr;
    if (given.threads > 0) info.threads = given.threads;
    if (given.max_rank > 0) info.max_rank = given.max_rank;
    info.runs_only_whole = given.runs_only_whole != 0;
    info.has_device_memory = given.has_device_memory != 0;
    info.slow_call_seconds = given.slow_call_seconds;
    info.dtypes = words_in(given.dtypes);
    for (const StrainPromise& promise : std::span(given.promises, given.promise_count)) {
      info.promises.push_back(
          {or_empty(promise.name), promise.value, or_empty(promise.op), or_empty(promise.dtype)});
    }
    for (const StrainMode& mode : std::span(given.modes, given.mode_count))
      info.modes.push_back({or_empty(mode.name), mode.share, or_empty(mode.engine)});
    info.programs_per_compile = static_cast<int>(given.programs_per_compile);
    return info;
  }

  bool supports(std::string_view op, Form form) const override {
    if (!ops_) ops_ = read_ops();
    return ops_->contains({op, form});
  }

  bool computes_in(std::string_view op, DType dtype) const override {
    return table_.computes_in == nullptr || op == "tensor" ||
           table_.computes_in(std::string(op).c_str(), c_name_of(dtype)) != 0;
  }

  Handle wrap(const Buffer& buffer) override {
    StrainTensor tensor = c_tensor_of(buffer.layout);
    tensor.storage = buffer.storage;
    tensor.storage_bytes = buffer.elements * format_of(buffer.layout.dtype).bytes;
    StrainHandle result = 0;
    table_.check(table_.wrap(&tensor, buffer.requires_grad ? 1 : 0, &result));
    return own(result);
  }

  std::vector<Handle> apply(const Call& call) override {
    const ForeignCall foreign(call, number_of);
    std::vector<StrainHandle> numbers(foreign.get().result_capacity);
    table_.check(table_.apply(&foreign.get(), numbers.data()));
    std::vector<Handle> results;
    for (const StrainHandle number : numbers) {
      if (number != 0) results.push_back(own(number));
    }
    return results;
  }

  Description describe(const Handle& handle) override {
    const StrainTensor tensor = described(handle);
    const std::optional<DType> dtype = dtype_named(or_empty(tensor.dtype));
    if (!dtype) {
      throw std::runtime_error(
          fmt::format("describe gives the unknown dtype '{}'", or_empty(tensor.dtype)));
    }
    return {tensor.storage,
            {*dtype, Ints(tensor.shape, tensor.shape + tensor.rank),
             Ints(tensor.strides, tensor.strides + tensor.rank), tensor.offset}};
  }

  Failure classify(const std::exception& error) const override {
    const auto* status = dynamic_cast<const StatusError*>(&error);
    return {status != nullptr ? status->kind : Failure::Kind::internal, error.what()};
  }

  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
    if (table_.backward == nullptr) return Adapter::backward(root, cotangent, retain_graph);
    table_.check(table_.backward(number_of(root), cotangent != nullptr ? number_of(*cotangent) : 0,
                                 retain_graph ? 1 : 0));
  }

  std::optional<Handle> grad(const Handle& leaf) override {
    if (table_.grad == nullptr) return Adapter::grad(leaf);
    StrainHandle result = 0;
    table_.check(table_.grad(number_of(leaf), &result));
    if (result == 0) return std::nullopt;
    return std::optional<Handle>(std::in_place, own(result));
  }

  void set_threads(int count) override {
    if (table_.set_threads != nullptr) table_.check(table_.set_threads(count));
  }

  void set_mode(int index) override { table_.check(table_.set_mode(index)); }

  std::uint64_t places_reached() override {
    return table_.places_reached != nullptr ? table_.places_reached() : 0;
  }

  void wait(const std::function<void()>& join) override {
    if (table_.wait == nullptr) return join();
    std::function<void()> held = join;
    table_.wait([](void* context) { (*static_cast<decltype(held)*>(context))(); }, &held);
  }

  void defer() override { table_.check(table_.defer()); }

  void evaluate(const std::vector<Handle*>& outputs) override {
    std::vector<StrainHandle> numbers;
    numbers.reserve(outputs.size());
    for (const Handle* output : outputs) numbers.push_back(number_of(*output));
    table_.check(table_.evaluate(numbers.data(), numbers.size()));
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (numbers[k] != number_of(*outputs[k])) *outputs[k] = own(numbers[k]);
    }
  }

  std::size_t storage_bytes(const Handle& tensor) override {
    return described(tensor).storage_bytes;
  }

  void download(const Handle& tensor, void* host, std::size_t bytes) override {
    table_.check(table_.download(number_of(tensor), host, bytes));
  }

  std::optional<Spelling> spelling(Dialect dialect) const override {
    return read_spelling(table_, dialect);
  }

  std::string spell(const Call& call, Dialect dialect) const override {
    return spell_call(table_, call, dialect);
  }

 private:
  using Ops = std::set<std::pair<std::string_view, Form>>;

  StrainTensor described(const Handle& handle) const {
    StrainTensor tensor{};
    table_.check(table_.describe(number_of(handle), &tensor));
    return tensor;
  }

  Ops read_ops() const {
    const StrainInfo given = table_.read_info();
    Ops ops;
    for (const auto& [names, form] :
         {std::pair(given.ops, Form::plain), std::pair(given.in_place_ops, Form::in_place),
          std::pair(given.out_ops, Form::out)}) {
      for (const std::string& name : words_in(names)) {
        const Op* op = find_op(name);
        // An engine may list the derivatives of all its ops.
        if (op == nullptr && find_op(primal_op(name)) != nullptr) continue;
        if (op == nullptr) throw std::runtime_error("the engine lists the " + unknown_op(name));
        if (!op->forms.has(form)) {
          constexpr std::array kFields = {"ops", "in_place_ops", "out_ops"};
          throw std::runtime_error(fmt::format("the engine lists {} in {}, a form that it lacks",
                                               name, kFields[static_cast<std::size_t>(form)]));
        }
        ops.emplace(op->name, form);
      }
    }
    return ops;
  }

  Handle own(StrainHandle number) const {
    if (number == 0) throw std::runtime_error("the engine gives STRAIN_OK, and no handle");
    return Owned(new StrainHandle(number), [release = table_.release](const StrainHandle* held) {
      release(*held);
      delete held;
    });
  }

  Table table_;
  /// Read at first use, since `configure` may change them.
  mutable std::optional<Ops> ops_;
};

}  // namespace

std::unique_ptr<Adapter> make_foreign_adapter(const Table& table) {
  return std::make_unique<ForeignAdapter>(table);
}

}  // namespace strain::fuzz
