#include "fuzz/selftest/layers/stage.h"

#include <fmt/core.h>

#include <numeric>

#include "fuzz/oracle/compare.h"

namespace strain::fuzz::layers {

engine::DType to_engine(DType dtype) {
  using enum engine::DType;
  return std::array{
      kF16, kBF16, kF32, kF64, kI32, kI64, kU8, kBool, kI8}[static_cast<std::size_t>(dtype)];
}

DType from_engine(engine::DType dtype) {
  for (const DType ours : kDTypes) {
    if (to_engine(ours) == dtype) return ours;
  }
  throw std::logic_error("the engine has a dtype that the model lacks");
}

Array read(const Tensor& tensor) {
  Array array{from_engine(tensor.dtype()), Shape(tensor.shape().begin(), tensor.shape().end()), {}};
  array.values.reserve(tensor.numel());
  for (const double value : to_vector<double>(tensor)) array.values.push_back({value});
  return array;
}

Arrays read(const nn::Parameters& parameters) {
  Arrays arrays;
  for (const auto& [name, tensor] : parameters) arrays[name] = read(tensor);
  return arrays;
}

Array converted(Array array, DType dtype) {
  const Math math(dtype, kContract, nullptr);
  for (Number& value : array.values) value = math.convert(value, array.dtype);
  array.dtype = dtype;
  return array;
}

std::vector<std::byte> bytes_of(const Array& array) {
  std::vector<std::byte> bytes(array.values.size() * format_of(array.dtype).bytes);
  for (std::int64_t at = 0; at < std::ssize(array.values); ++at) {
    store(array.values[at].value, bytes.data(), at, array.dtype);
  }
  return bytes;
}

void Stage::begin(const Instruction& line) {
  line_ = &line;
  random = Random(fields_of(line).maybe_integer("seed").value_or(0) + Random::hash(line.op));
}

Shape Stage::draw_shape(std::int64_t rank) {
  Shape shape;
  while (std::ssize(shape) < rank) {
    shape.push_back(random.percent(2) ? 0 : random.between(1, rank > 4 ? 2 : 3));
  }
  return shape;
}

Array Stage::draw(DType dtype, const Shape& shape) {
  Array array{dtype, shape};
  for (Number& number : array.values) {
    if (is_floating(dtype)) {
      const Real uniform = static_cast<Real>(random.bits()) * 0x1p-62L - 2;
      number.value = random.percent(5) ? 0 : rounded(uniform, dtype);
    } else if (dtype == DType::boolean) {
      number.value = random.percent(25) ? 1 : 0;
    } else {
      number.value = static_cast<Real>(random.between(dtype == DType::u8 ? 0 : -4, 4));
    }
  }
  return array;
}

Tensor Stage::place(const Array& array) {
  const engine::DType dtype = to_engine(array.dtype);
  if (random.percent(60)) return to(from_bytes(bytes_of(array), dtype, array.shape), device);
  Ints order(array.shape.size());
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  Ints strides(order.size());
  std::int64_t span = random.between(1, 2);
  for (const std::int64_t dim : order) {
    strides[dim] = span;
    span *= std::max<std::int64_t>(array.shape[dim], 1);
  }
  const std::int64_t offset = random.below(3);
  Array storage = draw(array.dtype, {offset + span});
  for_each_index(array.shape, [&](std::int64_t at, const Ints& index) {
    storage.values[std::inner_product(index.begin(), index.end(), strides.begin(), offset)] =
        array.values[at];
  });
  const Tensor whole = to(from_bytes(bytes_of(storage), dtype, storage.shape), device);
  return detach(as_strided(whole, array.shape, strides, offset));
}

void Stage::fail(Kind kind, const std::string& what, const std::string& detail) {
  referee_.report({kind, what, detail, line_->line});
  throw Stop();
}

void Stage::require(bool condition, const std::string& what, const std::string& detail) {
  if (!condition) fail(Kind::wrong_value, what, detail);
}

void Stage::check_message(const Error& error) {
  const std::string_view message = error.what();
  require(!error.op().empty() && !error.reason().empty() &&
              message.substr(0, message.find('\n')) ==
                  fmt::format("{}: {}", error.op(), error.reason()),
          "an error's first line is not its op and its reason", error.what());
}

void Stage::expect(const std::string& what, const Tensor& got, const Array& expected,
                   const std::string& name, Kind kind) {
  const Array held = read(got);
  const DType dtype = expected.dtype;
  const std::string label = name.empty() ? "" : name + ": ";
  if (held.dtype != dtype || held.shape != expected.shape) {
    fail(held.dtype != dtype ? Kind::wrong_dtype : Kind::wrong_shape,
         what + " has the wrong dtype or shape",
         fmt::format("{}expected {} {}, got {}", label, name_of(dtype), print_ints(expected.shape),
                     describe(got)));
  }
  for (std::int64_t at = 0; at < std::ssize(held.values); ++at) {
    const std::optional<Interval> right = allowed(expected.values[at], dtype, dtype);
    const Real value = held.values[at].value;
    if (!right || right->holds(value)) continue;
    fail(kind, what + " is wrong",
         fmt::format("{}at {}, expected {} to {}, got {}", label,
                     print_ints(index_at(at, held.shape)), print_real(right->low, dtype),
                     print_real(right->high, dtype), print_real(value, dtype)));
  }
}

Field float_dtype_field() { return word_field("dtype", {"f32", "f64", "f16", "bf16"}); }

Field any_dtype_field() {
  return word_field("dtype", {"f32", "f64", "f16", "bf16", "i32", "i64", "u8", "bool", "i8"});
}

Field rank_field() { return integer_field("rank", 2, 0, 8, {1, 2, 2, 3, 7}); }

}  // namespace strain::fuzz::layers
