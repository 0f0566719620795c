#include "fuzz/checking/test_writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/output/export/literals.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

using exporting::Code;
using exporting::literal;

/// What stands around a tensor whose surroundings are checked, and in outputs.
constexpr Real kUntouched = 77;
constexpr std::int64_t kMargin = 4096;

constexpr std::string_view kPythonGuard = R"(def at_guard_page(data, before):
    """A copy of the bytes, beside a page that cannot be read. A stray read ends the process."""
    page = mmap.PAGESIZE
    size = (len(data) // page + 1) * page
    memory = mmap.mmap(-1, size + 2 * page)
    start = page if before else page + size - len(data)
    memory[start : start + len(data)] = data
    guard = ctypes.c_char.from_buffer(memory, 0 if before else page + size)
    ctypes.CDLL(None).mprotect(ctypes.byref(guard), ctypes.c_size_t(page), 0)
    return memoryview(memory)[start : start + len(data)])";

constexpr std::string_view kCppGuard =
    R"(// A copy beside a page that cannot be read. A stray read ends the process.
template <typename T>
T* at_guard_page(const std::vector<T>& data, bool before) {
  const size_t page = 4096, bytes = data.size() * sizeof(T), size = (bytes / page + 1) * page;
  char* memory = static_cast<char*>(mmap(nullptr, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + page, size, PROT_READ | PROT_WRITE);
  T* start = reinterpret_cast<T*>(memory + page + (before ? 0 : size - bytes));
  std::copy(data.begin(), data.end(), start);
  return start;
})";

std::string_view python_name(DType dtype) {
  constexpr std::array<std::string_view, kDTypes.size()> kNames = {
      "float16", "bfloat16", "float32", "float64", "int32",         "int64",
      "uint8",   "bool",     "int8",    "int16",   "float8_e4m3fn", "float8_e5m2"};
  return kNames[static_cast<std::size_t>(dtype)];
}

/// The bits of a half, which C++ has no type for.
Real bits_of(Real value, DType dtype) {
  std::uint16_t bits = 0;
  store(value, reinterpret_cast<std::byte*>(&bits), 0, dtype);
  return bits;
}

/// What both languages share: the storages, and which check the failure calls for.
class Writer {
 public:
  Writer(const Problem& problem, const Case& call, const Failure& failure, Dialect dialect)
      : problem_(problem), call_(call), failure_(failure), code_(dialect) {}

 protected:
  bool checks_margins(std::size_t slot) const {
    return failure_.fault == Fault::stray_write && failure_.slot == slot;
  }
  bool has_guard(std::size_t slot) const {
    return failure_.fault == Fault::stray_read && failure_.slot == slot;
  }
  std::int64_t offset_of(std::size_t slot) const {
    return tensors()[slot].layout.offset + (checks_margins(slot) ? kMargin : 0);
  }
  const std::vector<Passed>& tensors() const { return failure_.filled.tensors; }

  std::vector<Real> storage_of(std::size_t slot) const {
    const Passed& tensor = tensors()[slot];
    const DType dtype = tensor.layout.dtype;
    const std::int64_t margin = checks_margins(slot) ? kMargin : 0;
    const std::int64_t length = std::ssize(tensor.storage) / format_of(dtype).bytes;
    const Real unused = dtype == DType::boolean ? 1
                        : is_floating(dtype) && margin == 0 && !failure_.is_unwritten
                            ? std::nanl("")
                            : kUntouched;
    std::vector<Real> values(length + 2 * margin, unused);
    if (tensor.use == Use::output || tensor.use == Use::gradient) return values;
    for (const std::int32_t position : failure_.filled.positions[slot])
      values[margin + position] = load(tensor.storage.data(), position, dtype);
    return values;
  }

  /// An assertion's condition on the wrong element, whose value is `x`.
  std::string is_right(const std::string& x) {
    const auto end = [&](Real value) { return literal(value, DType::f64, code_); };
    const Interval& right = failure_.right;
    if (failure_.is_unwritten) return fmt::format("{} != {}", x, end(kUntouched));
    if (std::isnan(right.low)) return fmt::format("{0} != {0}", x);
    if (right.low == right.high) return fmt::format("{} == {}", x, end(right.low));
    return fmt::format(
        fmt::runtime(code_.is_python() ? "{0} <= {1} <= {2}" : "{0} <= {1} && {1} <= {2}"),
        end(right.low), x, end(right.high));
  }

  bool repeats() const { return failure_.fault == Fault::unrepeatable && !failure_.is_unwritten; }

  bool is_of_element() const {
    const Fault fault = failure_.fault;
    return fault == Fault::value || fault == Fault::slight_value || fault == Fault::changed_input ||
           failure_.is_unwritten;
  }

  const Problem& problem_;
  const Case& call_;
  const Failure& failure_;
  Code code_;
};

class PythonWriter : Writer {
 public:
  PythonWriter(const Problem& problem, const Case& call, const Failure& failure)
      : Writer(problem, call, failure, Dialect::python),
        is_torch_(problem.language == Language::torch) {}

  std::string write() {
    code_.include(is_torch_ ? "torch" : "numpy as np");
    code_.define(problem_.kernel_source);
    code_.open(fmt::format("def test_{}_case()", problem_.spec.name));
    if (repeats()) {
      code_.line("seen = set()");
      code_.open("for _ in range(100)");
    }
    for (std::size_t slot = 0; slot < tensors().size(); ++slot) declare(slot);
    call_kernel();
    if (repeats()) {
      code_.line(fmt::format("seen.add(str({}))", element()));
      code_.close();
      code_.line("assert len(seen) == 1");
    }
    check();
    code_.close();
    return code_.head() + code_.body();
  }

 private:
  std::string dtype_text(DType dtype) const {
    return fmt::format("{}.{}{}", is_torch_ ? "torch" : "np", python_name(dtype),
                       !is_torch_ && dtype == DType::boolean ? "_" : "");
  }

  void declare(std::size_t slot) {
    const Passed& tensor = tensors()[slot];
    const Layout& layout = tensor.layout;
    const std::string dtype = dtype_text(layout.dtype);
    const std::string device =
        problem_.device.empty() ? "" : ", device=" + exporting::quoted(problem_.device);
    std::string flat = fmt::format("{}({}, dtype={}{})", is_torch_ ? "torch.tensor" : "np.array",
                                   literal(storage_of(slot), layout.dtype, code_), dtype, device);
    if (has_guard(slot) && !tensor.storage.empty()) {
      code_.include("ctypes");
      code_.include("mmap");
      code_.define(kPythonGuard);
      code_.line(fmt::format("data = {}", flat));
      flat = fmt::format("{}.frombuffer(at_guard_page(bytes({}), {}), dtype={})",
                         is_torch_ ? "torch" : "np",
                         is_torch_ ? "data.view(torch.uint8).tolist()" : "data.tobytes()",
                         failure_.is_before ? "True" : "False", dtype);
    }
    if (checks_margins(slot)) {
      code_.line(fmt::format("storage = {}", flat));
      flat = "storage";
    }
    const std::string shape = literal(layout.shape, code_);
    std::string made = fmt::format("{}.reshape({})", flat, shape);
    if (layout.shape.size() == 1) made = flat;
    if (!is_plain(layout) || checks_margins(slot)) {
      Ints strides = layout.strides;
      const std::int64_t unit = is_torch_ ? 1 : format_of(layout.dtype).bytes;
      for (std::int64_t& stride : strides) stride *= unit;
      made = is_torch_ ? fmt::format("{}.as_strided({}, {}, {})", flat, shape,
                                     literal(strides, code_), offset_of(slot))
                       : fmt::format("np.ndarray({}, {}, {}, {}, {})", shape, dtype, flat,
                                     offset_of(slot) * unit, literal(strides, code_));
    }
    code_.line(fmt::format("{} = {}{}", tensor.name, made,
                           tensor.use == Use::leaf ? ".requires_grad_()" : ""));
  }

  void call_kernel() {
    std::vector<std::string> arguments = problem_.parameters;
    for (std::string& argument : arguments) {
      const auto choice = call_.signature.choices.find(argument);
      if (choice != call_.signature.choices.end())
        argument = problem_.scalar_texts.at(argument)[choice->second];
    }
    if (failure_.fault == Fault::overrun)
      code_.comment(
          "The stray write is beside the kernel's own memory, where only a memory checker sees "
          "it.");
    code_.line(fmt::format("result = {}({})", problem_.spec.name, joined(arguments, ", ")));
    std::vector<std::string> roots;
    std::vector<std::string> cotangents;
    for (const Passed& tensor : tensors()) {
      if (tensor.use != Use::cotangent) continue;
      const auto index = static_cast<std::size_t>(tensor.index);
      roots.push_back(index < failure_.results.size() ? failure_.results[index]
                      : tensor.name == "grad_result"  ? "result"
                                                      : fmt::format("result[{}]", index));
      cotangents.push_back(tensor.name);
    }
    if (!roots.empty())
      code_.line(fmt::format("torch.autograd.backward([{}], [{}])", joined(roots, ", "),
                             joined(cotangents, ", ")));
  }

  std::string element() const {
    const std::string index = failure_.index.empty() ? "" : print_ints(failure_.index);
    return fmt::format("{}{}.item()", failure_.tensor, index);
  }

  void check() {
    if (is_of_element()) {
      code_.line("got = " + element());
      code_.line("assert " + is_right("got"));
    }
    if (failure_.fault == Fault::shape)
      code_.line(fmt::format("assert list({}.shape) == {}", failure_.tensor,
                             literal(failure_.index, code_)));
    if (failure_.fault == Fault::dtype)
      code_.line(fmt::format("assert {}.dtype == {}", failure_.tensor, dtype_text(failure_.dtype)));
    if (failure_.fault == Fault::result_count) {
      code_.line(fmt::format(
          "assert (len(result) if isinstance(result, tuple | list) else result is not None) != {}",
          failure_.results.size()));
    }
    if (failure_.fault == Fault::stray_write) {
      const bool is_bool = tensors()[failure_.slot.value()].layout.dtype == DType::boolean;
      const Real untouched = is_bool ? 1 : kUntouched;
      code_.line(fmt::format("{}{}[...] = {}", failure_.tensor, is_torch_ ? ".data" : "",
                             literal(untouched, DType::i64, code_)));
      code_.line(
          fmt::format("assert (storage == {}).all()", literal(untouched, DType::i64, code_)));
    }
  }

  bool is_torch_;
};

class CppWriter : Writer {
 public:
  CppWriter(const Problem& problem, const Case& call, const Failure& failure)
      : Writer(problem, call, failure, Dialect::cpp) {}

  std::string write() {
    for (const char* header : {"<vector>", "<gtest/gtest.h>", "<strain/check.h>"})
      code_.include(header);
    code_.open("TEST(Kernel, FailingCase)");
    if (repeats()) {
      code_.include("<set>");
      code_.statement("std::set<double> seen");
      code_.open("for (int run = 0; run < 100; ++run)");
    }
    code_.statement("strain::check::Call call");
    for (std::size_t slot = 0; slot < tensors().size(); ++slot) declare(slot);
    for (const auto& [name, size] : call_.signature.sizes)
      code_.statement(fmt::format("call.sizes[{}] = {}", exporting::quoted(name), size));
    for (const auto& [name, choice] : call_.signature.choices) {
      code_.statement(
          fmt::format("call.scalars[{}] = {}", exporting::quoted(name),
                      literal(problem_.spec.scalars.at(name)[choice], DType::f64, code_)));
    }
    code_.statement("kernel(call)");
    if (repeats()) {
      code_.statement(fmt::format("seen.insert({})", element()));
      code_.close();
      code_.statement("EXPECT_EQ(seen.size(), 1U)");
    }
    check();
    code_.close();
    return code_.head() + code_.body();
  }

 private:
  std::string variable(std::size_t slot) const { return tensors()[slot].name + "_data"; }

  void declare(std::size_t slot) {
    const Passed& tensor = tensors()[slot];
    const DType dtype = tensor.layout.dtype;
    std::vector<Real> values = storage_of(slot);
    const DType held = is_half(dtype) ? DType::i32 : dtype;
    for (Real& value : values) value = is_half(dtype) ? bits_of(value, dtype) : value;
    const std::string type = fmt::format("std::vector<{}>", exporting::holder_of(held));
    const std::string data = literal(values, held, code_);
    if (is_half(dtype)) {
      code_.declare(tensor.name + "_bits", data, "const " + type);
      code_.statement(fmt::format("std::vector<uint16_t> {0}({1}_bits.begin(), {1}_bits.end())",
                                  variable(slot), tensor.name));
    } else {
      code_.declare(variable(slot), data, type);
    }
    std::string address = variable(slot) + ".data()";
    if (has_guard(slot)) {
      code_.include("<algorithm>");
      code_.include("<sys/mman.h>");
      code_.define(kCppGuard);
      address = fmt::format("at_guard_page({}, {})", variable(slot), failure_.is_before);
    }
    if (offset_of(slot) != 0) address += fmt::format(" + {}", offset_of(slot));
    code_.statement(fmt::format("call.tensors[{}] = {{{}, strain::check::DType::{}, {}, {}}}",
                                exporting::quoted(tensor.name), address,
                                dtype == DType::boolean ? "boolean" : name_of(dtype),
                                literal(tensor.layout.shape, code_),
                                literal(tensor.layout.strides, code_)));
  }

  std::string element() {
    const std::size_t slot = failure_.slot.value();
    const Layout& layout = tensors()[slot].layout;
    std::string stored =
        fmt::format("{}[{}]", variable(slot),
                    failure_.filled.positions[slot][flat_index(failure_.index, layout.shape)]);
    if (!is_half(layout.dtype)) return stored;
    code_.include("<cmath>");
    code_.define(R"(double half_value(int bits, int fraction_bits) {
  const int top = 0x7FFF >> fraction_bits, exponent = (bits & 0x7FFF) >> fraction_bits;
  const int fraction = bits % (1 << fraction_bits), whole = exponent == 0 ? 0 : 1 << fraction_bits;
  const double size = exponent == top ? (fraction == 0 ? INFINITY : NAN)
                                      : std::ldexp(whole + fraction, (exponent == 0 ? 1 : exponent) - top / 2 - fraction_bits);
  return bits > 0x7FFF ? -size : size;
})");
    return fmt::format("half_value({}, {})", stored, layout.dtype == DType::f16 ? 10 : 7);
  }

  void check() {
    if (is_of_element()) {
      code_.declare("got", element(), "const double");
      code_.statement(fmt::format("EXPECT_TRUE({}) << got", is_right("got")));
    }
    if (failure_.fault != Fault::stray_write) return;
    const std::size_t slot = failure_.slot.value();
    const Layout& layout = tensors()[slot].layout;
    const std::string data = variable(slot);
    std::string position = std::to_string(offset_of(slot));
    const DType dtype = layout.dtype;
    const Real untouched = is_half(dtype)            ? bits_of(kUntouched, dtype)
                           : dtype == DType::boolean ? 1
                                                     : kUntouched;
    for (std::size_t dim = 0; dim < layout.shape.size(); ++dim) {
      code_.open(fmt::format("for (int i{0} = 0; i{0} < {1}; ++i{0})", dim, layout.shape[dim]));
      position += fmt::format(" + i{} * {}", dim, layout.strides[dim]);
    }
    const std::string value = literal(untouched, DType::i32, code_);
    code_.statement(fmt::format("{}[{}] = {}", data, position, value));
    for (std::size_t dim = 0; dim < layout.shape.size(); ++dim) code_.close();
    code_.statement(
        fmt::format("for (const double outside : {}) ASSERT_EQ(outside, {})", data, value));
  }
};

}  // namespace

std::string write_test(const Problem& problem, const Case& call, const Failure& failure) {
  return problem.language == Language::cpp ? CppWriter(problem, call, failure).write()
                                           : PythonWriter(problem, call, failure).write();
}

}  // namespace strain::fuzz::checking
