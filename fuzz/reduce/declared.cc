#include "fuzz/reduce/declared.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// The shortest spelling of a value of `dtype`.
Scalar literal(Real value, DType dtype) {
  if (dtype == DType::boolean) return value != 0;
  const bool is_whole = value == std::trunc(value) && std::fabs(value) < 1e6L;
  if (!is_floating(dtype) || (is_whole && (value != 0 || !std::signbit(value))))
    return static_cast<std::int64_t>(value);
  const double shortest = std::strtod(print_real(value, dtype).c_str(), nullptr);
  return rounded(shortest, dtype) == value ? shortest : static_cast<double>(value);
}

void erase_data(Instruction& line) {
  for (const char* key : kDataKeys) line.erase(key);
}

}  // namespace

bool is_declaration(const Instruction& line) { return role_of(line) == Role::create; }

void Declarations::add(const Instruction& line, std::size_t at) {
  for (const std::string& name : line.results) lines_.erase(name);
  if (!line.results.empty() && is_declaration(line)) lines_.emplace(line.results[0], at);
}

std::optional<std::size_t> Declarations::of(const std::string& name) const {
  const auto found = lines_.find(name);
  return found == lines_.end() ? std::nullopt : std::optional(found->second);
}

const Value* given(const Instruction& line, std::string_view key) {
  const auto found = std::ranges::find(line.attributes, key, &Attribute::key);
  return found == line.attributes.end() ? nullptr : &found->value;
}

Instruction declaration(const std::string& name, const Layout& layout) {
  Instruction line{.results = {name}, .op = "tensor"};
  set_layout(line, layout);
  set_values(line, {1});
  return line;
}

Layout layout_of(const Instruction& line) { return declared_layout(arguments_of(line)); }

void set_layout(Instruction& line, const Layout& layout) {
  line.set("dtype", std::string(name_of(layout.dtype)));
  line.set("shape", list_of(layout.shape));
  line.set("strides", list_of(layout.strides));
  line.set("offset", layout.offset);
  if (layout.strides == contiguous_strides(layout.shape)) line.erase("strides");
  if (layout.offset == 0) line.erase("offset");
}

Reals values_of(const Instruction& line) {
  Reals values;
  values.reserve(count(layout_of(line).shape));
  for_each_value(line, [&](Real value) { values.push_back(value); });
  return values;
}

void for_each_value(const Instruction& line, const std::function<void(Real)>& visit) {
  const Layout layout = layout_of(line);
  const Tensor tensor = new_tensor(layout.dtype, layout.shape, layout.strides, layout.offset);
  std::vector<std::byte> storage(tensor.storage->elements * format_of(layout.dtype).bytes);
  store_declared_data(arguments_of(line), tensor, storage.data());
  for (const std::int32_t position : tensor.positions)
    visit(load(storage.data(), position, layout.dtype));
}

void set_values(Instruction& line, const Reals& values) {
  const Layout layout = layout_of(line);
  erase_data(line);
  if (count(layout.shape) == 0) return;
  const auto spelled = [&](Real value) {
    return literal(clamped(value, layout.dtype), layout.dtype);
  };
  if (std::ranges::all_of(values, [&](Real value) { return is_same(value, values[0]); }))
    return line.set("value", value_of(spelled(values.empty() ? 1 : values[0])));
  List list;
  list.reserve(values.size());
  for (const Real value : values) list.push_back(spelled(value));
  line.set("values", std::move(list));
}

void set_fill(Instruction& line, std::string_view fill) {
  erase_data(line);
  line.set("fill", std::string(fill));
}

Ints packed_strides(const Layout& layout) {
  std::vector<std::size_t> order(layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return std::pair(layout.strides[a], b) < std::pair(layout.strides[b], a);
  });
  Ints strides(order.size());
  std::int64_t next = 1;
  for (const std::size_t dim : order) {
    strides[dim] = next;
    next *= std::max<std::int64_t>(layout.shape[dim], 1);
  }
  return strides;
}

Real clamped(Real value, DType dtype) {
  const Format& format = format_of(dtype);
  if (!is_floating(dtype))
    return std::isnan(value) ? 1 : std::clamp(std::trunc(value), format.lowest, format.max);
  if (value == 0 || !std::isfinite(value)) return value;
  return std::copysign(rounded(std::clamp(std::fabs(value), format.tiny, format.max), dtype),
                       value);
}

}  // namespace strain::fuzz
