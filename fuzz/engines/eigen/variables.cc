#include "fuzz/engines/eigen/variables.h"

#include <fmt/format.h>

#include <algorithm>

#include "fuzz/engines/eigen/runner.h"
#include "fuzz/model/format.h"

namespace strain::fuzz::eigen {
namespace {

std::int64_t offset_of(const Dense& dense, const std::byte* start) {
  return (static_cast<const std::byte*>(dense.data.get()) - start) / format_of(dense.dtype).bytes;
}

}  // namespace

std::string_view type_of(DType dtype) {
  constexpr std::array<std::string_view, kDTypes.size()> kTypes = {
      "Eigen::half", "Eigen::bfloat16", "float", "double", "int32_t", "int64_t", "uint8_t", "bool"};
  return kTypes[static_cast<std::size_t>(dtype)];
}

void Variables::add(const Dense& whole, const std::string& name, const std::string& pointer) {
  blocks_[whole.data] = {static_cast<const std::byte*>(whole.data.get()), count(whole.shape), name,
                         pointer};
}

void Variables::show(const Dense& part) {
  // A temporary is written from its start.
  if (!blocks_.contains(part.data)) add(part, code_.fresh("temp_result"));
  Block& block = blocks_.at(part.data);
  block.elements = std::max(block.elements, offset_of(part, block.start) + count(part.shape));
}

std::string Variables::next_name(Block& block) {
  return std::exchange(block.name_is_taken, true) ? code_.fresh(block.name + "_map") : block.name;
}

std::string Variables::pointer(const Dense& dense) {
  Block& block = blocks_.at(dense.data);
  if (block.pointer.empty()) {
    const std::string name = code_.fresh(block.name + "_data");
    code_.statement(
        fmt::format("Eigen::Tensor<{}, 1> {}({})", type_of(dense.dtype), name, block.elements));
    block.pointer = name + ".data()";
  }
  const std::int64_t offset = offset_of(dense, block.start);
  return offset == 0 ? block.pointer : fmt::format("{} + {}", block.pointer, offset);
}

std::string Variables::tensor(const Dense& dense, const Seen& seen) {
  Block& block = blocks_.at(dense.data);
  const std::string type =
      fmt::format("Eigen::Tensor<{}, {}{}>", type_of(seen.dtype), seen.dims.size(),
                  seen.is_row_major ? ", Eigen::RowMajor" : "");
  const std::string dims = fmt::to_string(fmt::join(seen.dims, ", "));
  std::string& name = block.maps[fmt::format("{}({}) {}", type, dims, dense.data.get())];
  if (!name.empty()) return name;
  name = next_name(block);

  if (block.pointer.empty() && seen.dtype == dense.dtype && count(seen.dims) == block.elements) {
    code_.statement(fmt::format("{} {}{}", type, name, dims.empty() ? "" : '(' + dims + ')'));
    if (marks_ && block.elements > 0)
      code_.statement(fmt::format("{}.setConstant({}(123))", name, type_of(seen.dtype)));
    block.pointer = name + ".data()";
    return name;
  }
  std::string data = pointer(dense);
  if (seen.dtype != dense.dtype)
    data = fmt::format("reinterpret_cast<{}*>({})", type_of(seen.dtype), data);
  code_.statement(fmt::format("Eigen::TensorMap<{}> {}({}{}{})", type, name, data,
                              dims.empty() ? "" : ", ", dims));
  return name;
}

}  // namespace strain::fuzz::eigen
