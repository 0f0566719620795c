#include "fuzz/engines/native/words.h"

#include <fmt/format.h>

#include <cctype>

#include "fuzz/program/dtype.h"

namespace strain::fuzz::native {
namespace {

std::string dtype_text(DType dtype) {
  constexpr std::array kNames = {"F16", "BF16", "F32", "F64", "I32", "I64", "U8", "Bool", "I8"};
  return std::string("strain::DType::k") + kNames[static_cast<std::size_t>(dtype)];
}

}  // namespace

Spelling spelling_for(const std::string& cpu, bool is_on_device) {
  Spelling spelling;
  spelling.head = "#include <strain/strain.h>";
  spelling.flags = R"(-std=c++20 -I"$PREFIX/include")";
  spelling.libraries = R"(-L"$PREFIX/lib" -lstrain_engine -lfmt -ldl -pthread)";
  spelling.refusal = "strain::Error";
  for (const DType dtype : kDTypes) {
    if (dtype <= DType::i8) spelling.dtypes[dtype] = dtype_text(dtype);
  }
  const std::string borrow =
      "strain::borrow(std::as_writable_bytes(std::span($data, size_t($count))), $dtype, ";
  const std::string layout = "strain::Dims$shape, strain::Dims$strides, $offset)";
  spelling.tensor = is_on_device
                        ? "strain::detach(strain::as_strided(strain::to(" + borrow +
                              "{$count}, {1}), strain::Device::simulated()), " + layout + ")"
                        : borrow + layout;
  spelling.leaf = "strain::set_requires_grad(" + spelling.tensor + ")";
  spelling.borrows = !is_on_device;
  spelling.grad = "strain::clone(strain::grad($x).value_or(strain::zeros($x.shape(), $dtype)))";
  spelling.elements = "strain::to_vector<$type>(strain::to($x, $read_dtype))";
  spelling.shape = "$x.shape()";
  spelling.strides = "$x.strides()";
  spelling.address = "$x.address()";
  spelling.dtype = "strain::to_string($x.dtype())";
  if (!cpu.empty())
    spelling.start = "strain::set_instruction_set(strain::instruction_set_named(\"" + cpu + "\"))";
  spelling.one_thread = "strain::set_num_threads(1)";
  spelling.threads =
      "strain::set_num_threads($count);\n// Even a tiny tensor is "
      "split.\nstrain::set_grain_size(1)";
  spelling.backward = "strain::backward($x, $cotangent, /*retain_graph=*/$retain)";
  spelling.clear_cache = std::string("strain::empty_cache(strain::Device::") +
                         (is_on_device ? "simulated" : "cpu") + "())";
  spelling.drop = "static_cast<void>(strain::Tensor(std::move($x)))";
  return spelling;
}

std::string Words::maybe(std::size_t index) const {
  return index < call_.operands.size() ? (*this)[index] : "std::nullopt";
}

std::string Words::all() const {
  std::vector<std::string> names;
  while (names.size() < call_.operands.size()) names.push_back((*this)[names.size()]);
  return fmt::format("{{{}}}", fmt::join(names, ", "));
}

std::string Words::dtype() const { return dtype_text(call_.arguments.dtype("dtype")); }

std::string Words::bound(std::string_view key) const {
  return call_.arguments.has(key) ? text(scalar(key)) : "std::nullopt";
}

std::string Words::last(std::size_t index, std::string_view key) const {
  return index < call_.operands.size() ? (*this)[index] : text(scalar(key));
}

std::string Words::output() const {
  return call_.form == Form::out
             ? "strain::out(" + std::any_cast<const Named&>(*call_.out).name + ")"
             : "";
}

// In place, the adapter passes on only a `dtype=` that changes nothing.
std::string Words::converted() const {
  if (!call_.arguments.has("dtype") || call_.form == Form::in_place) return (*this)[0];
  return fmt::format("strain::to({}, {})", (*this)[0], dtype());
}

std::string Words::text(const Ints& dims) {
  return dims.empty() ? "strain::Dims()" : source_of(dims, Dialect::cpp);
}

std::string Words::enumerator(std::string_view type, std::string_view key) const {
  std::string word = call_.arguments.word(key);
  word[0] = static_cast<char>(std::toupper(word[0]));
  return fmt::format("strain::{}::k{}", type, word);
}

std::string Words::joined_call(std::string_view name, std::vector<std::string> arguments) const {
  std::erase(arguments, "");
  const bool lacks_underscore = call_.form == Form::in_place && !name.ends_with('_');
  return fmt::format("strain::{}{}({})", name, lacks_underscore ? "_" : "",
                     fmt::join(arguments, ", "));
}

}  // namespace strain::fuzz::native
