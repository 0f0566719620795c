// Reproducers for MLX, in C++ and in Python.

#include <fmt/core.h>

#include <set>

#include "fuzz/engines/mlx/printer.h"
#include "fuzz/engines/mlx/step.h"
#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"
#include "fuzz/output/export/writer.h"
#include "fuzz/program/derivative.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::mlx {
namespace {

using exporting::Variable;
using Line = exporting::Step;

constexpr std::string_view kElementsOf =
    R"(// In row-major order, and without the help of any of MLX's kernels.
template <typename T, typename Read = T>
std::vector<Read> elements_of(mx::array a) {
  a.eval();
  std::vector<Read> all;
  for (size_t i = 0; i < a.size(); ++i) {
    int64_t at = 0, rest = i;
    for (int d = a.ndim(); d-- > 0; rest /= a.shape(d)) at += rest % a.shape(d) * a.strides(d);
    all.push_back(a.data<T>()[at]);
  }
  return all;
})";

constexpr std::string_view kBorrowed =
    R"(// An array over `data`, without a copy. On the CPU a Buffer points to a header before its data.
mx::array borrowed_array(void* data, int size, mx::Dtype dtype) {
  char* start = static_cast<char*>(data);
  start -= static_cast<char*>(mx::allocator::Buffer(data).raw_ptr()) - start;
  return mx::array(mx::allocator::Buffer(start), {size}, dtype, [](mx::allocator::Buffer) {});
})";

constexpr std::string_view kPythonGuard = R"(def before_guard_page(flat):
    """A copy that ends where a page that cannot be read starts."""
    data, page = bytes(flat.view(mx.uint8)), mmap.PAGESIZE
    pool = mx.zeros(len(data) + 2 * page, mx.uint8)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pool))  # MLX must not use this memory again.
    address = ctypes.addressof(ctypes.c_char.from_buffer(pool))
    end = len(data) + -(address + len(data)) % page
    ctypes.memmove(address + end - len(data), data, len(data))
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(address + end), ctypes.c_size_t(page), 0)
    return pool[end - len(data):end].view(flat.dtype))";

/// Whether MLX gives a new array of this shape these strides. They set its flags even if it is
/// empty.
bool has_new_strides(const Layout& layout) {
  std::int64_t dense = 1;
  for (std::size_t dim = layout.shape.size(); dim-- > 0; dense *= layout.shape[dim]) {
    if (layout.strides[dim] != dense) return false;
  }
  return true;
}

Array variable(const std::string& id, const Variable& tensor) {
  return Array({.name = id, .dtype = to_mlx(tensor.dtype), .shape = shape_of(tensor.shape)});
}

class MlxWriter final : public exporting::Writer {
 public:
  using Writer::Writer;

  exporting::Build build() const override {
    return {.flags = R"(-std=c++20 -I"$PREFIX/include")",
            .libraries = R"(-L"$PREFIX/lib" -Wl,-rpath,"$PREFIX/lib" -lmlx)"};
  }

  void begin() override {
    code.include(code.is_python() ? "mlx.core as mx" : "<mlx/mlx.h>");
    if (!code.is_python()) code.define("namespace mx = mlx::core;");
    write("{}({})", mx("set_default_device"), mx(code.is_python() ? "cpu" : "Device::cpu"));
    find_needed();
    if (script.needs_guard && script.is_whole()) open_repeats(20);
  }

  void end() override {
    if (script.needs_guard && script.is_whole()) code.close();
  }

  void declare(const Line& step) override {
    const Variable& tensor = step.results[0];
    if (!tensor.is_used) return;
    Layout layout = declared_layout(step.args());
    const bool borrows = script.needs_guard || script.exhibit.finding.kind == Kind::stray_write;
    if (!borrows && step.is_plain() && has_new_strides(layout)) {
      return code.declare(tensor.id, copy_of(step, layout.shape));
    }
    const std::string flat = borrows ? borrowed(step) : copy_of(step, {std::ssize(step.storage)});
    // Python can point at a guard page only from the element before it.
    if (script.needs_guard && code.is_python() && step.storage.empty()) ++layout.offset;
    const char* const pattern = code.is_python()
                                    ? "mx.as_strided({}, shape={}, strides={}, offset={})"
                                    : "mx::as_strided({}, {}, {}, {})";
    code.declare(tensor.id, fmt::format(fmt::runtime(pattern), flat, literal(layout.shape, code),
                                        literal(layout.strides, code), layout.offset));
  }

  void compute(const Line& step) override {
    if (!needed_.contains(&step)) return;
    const bool repeats = script.needs_guard && !script.is_whole() && &step == &script.steps.back();
    // Whether a stray write hits anything depends on when the stream's thread makes it.
    if (repeats) open_repeats(2000);
    const std::vector<std::string> ids = apply(step, false);
    // While every array is alive, it makes no difference when one is computed.
    const bool is_taken = std::ranges::any_of(
        step.results, [&](const Variable& result) { return taken_.contains(result.id); });
    if (!step.is_deferred && (!is_taken || may_be_any_line())) evaluate(ids);
    if (repeats) code.close();
  }

  void backward(const Line& step) override {
    const std::set<const Line*> sources = sources_of(step[0]);
    std::vector<std::string> leaves;
    for (const Line* source : sources) {
      if (source->op->role == Role::create && source->results[0].requires_grad) {
        leaves.push_back(source->results[0].id);
      }
    }
    const std::string function = code.fresh("forward_pass");
    open_function(function, leaves);
    for (const Line* source : sources) {
      if (source->op->role == Role::compute) apply(*source, true);
    }
    write("return {}{}", code.is_python() ? "" : "std::vector<mx::array>", list({step[0].id}));
    code.close(";");

    const std::string cotangent =
        step.operands.size() > 1 ? step[1].id : filled("ones", step[0].shape, step[0].dtype);
    const std::string gradients = code.fresh("leaf_grads");
    code.declare(gradients, fmt::format("{}({}, {}, {}){}", mx("vjp"), function, list(leaves),
                                        list({cotangent}), code.is_python() ? "[1]" : ".second"));
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      const std::string latest = fmt::format("{}[{}]", gradients, k);
      std::string& total = gradients_[leaves[k]];
      if (!total.empty()) write("{0} = {1}({2}, {0})", latest, mx("add"), total);
      total = latest;
    }
    evaluate({gradients});
  }

  void grad(const Line& step) override {
    const std::string& total = gradients_[step[0].id];
    const std::string& id = step.results[0].id;
    code.declare(id, total.empty() ? filled("zeros", step[0].shape, step[0].dtype) : total);
    if (total.empty()) evaluate({id});
  }

  void drop(const Variable& tensor) override {
    // The adapter keeps the arrays that `backward` may start from.
    if (tensor.is_declared || maker_of(tensor)->op->role != Role::compute) return;
    if (script.is_whole() || may_be_any_line()) release(tensor);
  }

  void clear_cache() override { write("{}()", mx("clear_cache")); }

  void evaluate() override {
    for (const Variable& tensor : script.released) release(tensor);
    std::vector<std::string> ids;
    ids.reserve(script.outputs.size());
    for (const Variable& tensor : script.outputs) ids.push_back(tensor.id);
    evaluate(ids);
  }

  std::string elements(const Variable& tensor) override {
    if (code.is_python()) {
      std::string nested = tensor.id + ".tolist()";
      for (std::int64_t dim = 1; dim < tensor.rank(); ++dim) {
        nested = fmt::format("sum({}, [])", nested);
      }
      return tensor.rank() == 0 ? "[" + nested + "]" : nested;
    }
    const std::string stored = element(tensor.dtype);
    const std::string_view read = exporting::reading_of(tensor.dtype);
    code.define(kElementsOf);
    return fmt::format("elements_of<{}{}{}>({})", stored, stored == read ? "" : ", ",
                       stored == read ? "" : read, tensor.id);
  }

  std::string shape(const Variable& tensor) override {
    if (code.is_python()) return fmt::format("list({}.shape)", tensor.id);
    return fmt::format("std::vector<int64_t>({0}.shape().begin(), {0}.shape().end())", tensor.id);
  }

  std::string strides(const Variable& tensor) override {
    if (code.is_python()) {
      return fmt::format("[step // {0}.itemsize for step in memoryview({0}).strides]", tensor.id);
    }
    return fmt::format("std::vector<int64_t>({0}.strides().begin(), {0}.strides().end())",
                       tensor.id);
  }

  std::string dtype_name(const Variable& tensor) override {
    if (code.is_python()) return fmt::format("str({}.dtype).split('.')[-1]", tensor.id);
    code.include("<sstream>");
    return fmt::format("(std::ostringstream() << {}.dtype()).str()", tensor.id);
  }

  std::string name_for(DType dtype) const override {
    const std::string text = dtype_text(dtype, code);
    return dtype == DType::boolean ? "bool" : text.substr(text.find_last_of(".:") + 1);
  }

 private:
  template <typename... Values>
  void write(fmt::format_string<Values...> statement, Values&&... values) {
    code.statement(fmt::format(statement, std::forward<Values>(values)...));
  }

  std::string mx(const char* name) const { return qualified(name, code); }
  std::string list(const std::vector<std::string>& items) const {
    return list_text(joined(items, ", "), code);
  }
  std::string filled(const char* with, const Ints& shape, DType dtype) {
    return fmt::format("{}({}, {})", mx(with), literal(shape, code), dtype_text(dtype, code));
  }
  static std::string element(DType dtype) {
    if (!is_half(dtype)) return std::string(exporting::holder_of(dtype));
    return dtype == DType::f16 ? "mx::float16_t" : "mx::bfloat16_t";
  }

  void evaluate(const std::vector<std::string>& ids) {
    if (!ids.empty()) write("{}({})", mx("eval"), joined(ids, ", "));
  }

  void open_repeats(int count) {
    code.comment("If it corrupts the heap, a later round crashes.");
    code.open(code.is_python()
                  ? fmt::format("for _ in range({})", count)
                  : fmt::format("for (int each_round = 0; each_round < {}; ++each_round)", count));
  }

  void release(const Variable& tensor) {
    if (!released_.insert(tensor.id).second) return;
    code.is_python() ? write("del {}", tensor.id) : write("{} = mx::array(0)", tensor.id);
  }

  /// An array of `shape` with the elements of the step's storage.
  std::string copy_of(const Line& step, const Ints& shape) {
    const DType dtype = step.results[0].dtype;
    if (step.storage.empty()) return filled("zeros", shape, dtype);
    const std::string values = literal(step.storage, dtype, code);
    if (code.is_python()) {
      return fmt::format("mx.array({}, {}){}", values, dtype_text(dtype, code),
                         shape.size() == 1 ? "" : ".reshape(" + literal(shape, code) + ")");
    }
    const std::string data = code.fresh(step.results[0].id + "_data");
    write("std::vector<{}> {} = {}", exporting::holder_of(dtype), data, values);
    return fmt::format("mx::array({}.begin(), {}, {})", data, literal(shape, code),
                       dtype_text(dtype, code));
  }

  /// The step's storage as a flat array, in memory that ends at a guard page.
  std::string borrowed(const Line& step) {
    const DType dtype = step.results[0].dtype;
    if (!code.is_python()) {
      code.define(kBorrowed);
      return fmt::format("borrowed_array({}, {}, {})", buffer(step, element(dtype)),
                         step.storage.size(), dtype_text(dtype, code));
    }
    if (!script.needs_guard) return copy_of(step, {std::ssize(step.storage)});
    code.include("ctypes");
    code.include("mmap");
    code.define(kPythonGuard);
    return fmt::format("before_guard_page({})",
                       copy_of(step, {std::max<std::int64_t>(std::ssize(step.storage), 1)}));
  }

  /// Writes the adapter's calls for a line, and gives the names of its results.
  std::vector<std::string> apply(const Line& step, bool is_traced) {
    if (order_of(step.op->name) > 0) return {differentiate(step)};
    Arrays operands;
    for (const Variable& operand : step.operands) {
      const bool stops = is_traced && !is_floating(operand.dtype) && !operand.is_declared;
      operands.push_back(variable(
          stops ? fmt::format("{}({})", mx("stop_gradient"), operand.id) : operand.id, operand));
    }
    const Call call{step.op->name, step.form, {}, nullptr, step.args(), step.meant, step.compute};
    const Mapping* const mapping = find_mapping(call.op);
    need(mapping != nullptr && call.form == Form::plain, "MLX has no such op");
    const Arrays results = (*mapping)(Step(call, operands));
    Printer printer(results, &step == &script.steps.back(), code);
    std::vector<std::string> ids;
    for (const Array& result : results) {
      const std::size_t k = ids.size();
      ids.push_back(k < step.results.size() ? step.results[k].id : code.fresh("some_result"));
      code.declare(ids.back(), printer.text(result));
    }
    return ids;
  }

  std::string differentiate(const Line& step) {
    const std::size_t order = order_of(step.op->name);
    Line primal = step;
    primal.op = find_op(step.op->derives);
    // Opens a function of the operand that `key` names, and gives the call that derives it.
    const auto open = [&](const char* key, const char* transform, const std::string& direction) {
      std::string& id = primal.operands[step.args().integer(key)].id;
      const std::string function = code.fresh("forward_pass");
      const std::string point = std::exchange(id, code.fresh("varied"));
      open_function(function, {id});
      return fmt::format("{}({}, {}, {}){}[0]", mx(transform), function, list({point}),
                         list({direction}), code.is_python() ? "[1]" : ".second");
    };
    const auto close = [&](const std::string& value) {
      write("return {}{}", code.is_python() ? "" : "std::vector<mx::array>", list({value}));
      code.close(";");
    };
    const std::string& direction = step.operands.back().id;
    const std::string outer = order == 2 ? open("wrt", "vjp", direction) : "";
    const Variable cotangent = primal.operands.rbegin()[1];
    const std::string inner =
        order == 2 ? open("along", "vjp", cotangent.id) : open("along", "jvp", direction);
    primal.operands.resize(step.operands.size() - order);
    primal.results.clear();
    if (order == 2) primal.meant[0].shape = cotangent.shape;
    close(apply(primal, false)[0]);
    if (order == 2) close(inner);
    code.declare(step.results[0].id, order == 2 ? outer : inner);
    return step.results[0].id;
  }

  void open_function(const std::string& name, const std::vector<std::string>& leaves) {
    if (code.is_python()) return code.open(fmt::format("def {}({})", name, joined(leaves, ", ")));
    const std::string primals = code.fresh("leaf_values");
    code.open(fmt::format("auto {} = [&](const std::vector<mx::array>& {})", name, primals));
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      code.declare(leaves[k], fmt::format("{}[{}]", primals, k));
    }
  }

  const Line* maker_of(const Variable& tensor) const {
    return &script.steps[script.makers.at(tensor.id)];
  }

  /// The steps that `tensor` depends on, in their order. A gradient depends on none.
  std::set<const Line*> sources_of(const Variable& tensor) const {
    std::set<const Line*> sources = {maker_of(tensor)};
    for (auto step = sources.rbegin(); step != sources.rend(); ++step) {
      if ((*step)->op->role != Role::compute) continue;
      for (const Variable& operand : (*step)->operands) sources.insert(maker_of(operand));
    }
    return sources;
  }

  /// A crash or a hang may come from what any earlier line did to the heap.
  bool may_be_any_line() const {
    const Kind kind = script.exhibit.finding.kind;
    return kind == Kind::crash || kind == Kind::hang;
  }

  /// Leaves out the lines that only `backward` needs, since it makes them again.
  void find_needed() {
    std::set<const Line*> traced;
    for (const Line& step : script.steps) {
      if (step.op->role == Role::backward) traced.merge(sources_of(step[0]));
    }
    std::set<std::string> wanted;
    for (auto step = script.steps.rbegin(); step != script.steps.rend(); ++step) {
      if (step->op->role == Role::backward && step->operands.size() > 1)
        wanted.insert((*step)[1].id);
      if (step->op->role != Role::compute) continue;
      const bool is_wanted = std::ranges::any_of(step->results, [&](const Variable& result) {
        return wanted.contains(result.id) || (script.witness && script.witness->id == result.id);
      });
      if (traced.contains(&*step) && !is_wanted && !script.is_whole() && !may_be_any_line())
        continue;
      needed_.insert(&*step);
      for (const Variable& operand : step->operands) {
        wanted.insert(operand.id);
        taken_.insert(operand.id);
      }
    }
  }

  std::set<const Line*> needed_;
  /// By Variable::id: the operands of those steps, and the arrays that were let go.
  std::set<std::string> taken_;
  std::set<std::string> released_;
  /// By the id of a leaf: the expression for its gradient so far.
  std::map<std::string, std::string> gradients_;
};

const exporting::Exporter kCpp("mlx", Dialect::cpp, exporting::make_writer<MlxWriter>);
const exporting::Exporter kPython("mlx", Dialect::python, exporting::make_writer<MlxWriter>);

}  // namespace
}  // namespace strain::fuzz::mlx
