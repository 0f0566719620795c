#include "fuzz/engines/xtensor/operands.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "fuzz/output/export/literals.h"

namespace strain::fuzz::xtensor {
namespace {

constexpr std::string_view kLists = R"(using Shape = xt::dynamic_shape<std::size_t>;
using Strides = xt::dynamic_shape<std::ptrdiff_t>;)";

constexpr std::string_view kViewOf = R"(template <typename T>
auto view_of(T* data, std::size_t size, Shape shape, Strides strides, std::size_t offset,
             xt::layout_type layout) {
  return xt::strided_view(xt::adapt(std::move(data), size, xt::no_ownership(), Shape{size}),
                          std::move(shape), std::move(strides), offset, layout);
})";

constexpr std::string_view kAsView = R"(template <typename E>
auto as_view(E& e) {
  return view_of(e.data(), e.storage().size(), Shape(e.shape().begin(), e.shape().end()),
                 Strides(e.strides().begin(), e.strides().end()), e.data_offset(), e.layout());
})";

std::string_view layout_of(Order order) {
  return order == Order::row_major      ? "xt::layout_type::row_major"
         : order == Order::column_major ? "xt::layout_type::column_major"
                                        : "xt::layout_type::dynamic";
}

}  // namespace

std::string_view type_of(DType dtype) {
  return dtype == DType::boolean ? "bool" : exporting::holder_of(dtype);
}

void Operands::write_includes() {
  // The headers moved into folders in 0.26, and a reproducer should outlive its version.
  std::string text = "#if __has_include(<xtensor/core/xtensor_config.hpp>)\n";
  for (const std::string_view header : headers_)
    text += fmt::format("#include <xtensor/{}>\n", header);
  text += "#else\n";
  for (const std::string_view header : headers_)
    text += fmt::format("#include <xtensor{}>\n", header.substr(header.find('/')));
  code.preface(text + "#endif");
}

std::string Operands::shape(const Ints& sizes) {
  code.define(kLists);
  if (std::ranges::all_of(sizes, [](std::int64_t size) { return size >= 0; }))
    return "Shape" + literal(sizes, code);
  // An axis below the first wraps around, as it does in the adapter.
  const std::vector<std::uint64_t> wrapped(sizes.begin(), sizes.end());
  return fmt::format("Shape{{{}u}}", fmt::join(wrapped, "u, "));
}

std::string Operands::strides(const Variable& tensor) {
  code.define(kLists);
  return "Strides" + literal(held_.at(tensor.id).tensor.layout.strides, code);
}

void Operands::hold(const Variable& tensor, Origin origin, const std::string& pointer,
                    std::int64_t elements) {
  Layout layout = {tensor.dtype, tensor.shape, tensor.strides, tensor.offset};
  // The failing line may have made a view with fewer strides than dims.
  layout.strides.resize(layout.shape.size());
  held_.insert_or_assign(tensor.id, Held{origin, laid_out({nullptr, nullptr, elements, {}}, layout),
                                         pointer, origin != Origin::buffer});
}

void Operands::add(const Variable& tensor, const std::string& pointer, std::int64_t elements) {
  hold(tensor, Origin::buffer, pointer, elements);
}

void Operands::evaluate(const Variable& tensor, const std::string& expression) {
  code.statement(
      fmt::format("xt::xarray<{}> {} = {}", type_of(tensor.dtype), tensor.id, expression));
  hold(tensor, Origin::container, tensor.id + ".data()", tensor.count());
}

void Operands::adopt(const Variable& tensor, const std::string& expression) {
  // Indices are of std::size_t.
  if (tensor.dtype == DType::i64) return evaluate(tensor, expression);
  code.declare(tensor.id, expression);
  hold(tensor, Origin::container, tensor.id + ".data()", tensor.count());
}

void Operands::alias(const Variable& tensor, const Variable& base, const std::string& expression) {
  code.declare(tensor.id, expression);
  hold(tensor, Origin::view, tensor.id + ".data()", held_.at(base.id).tensor.elements);
}

Variable Operands::temporary(std::string_view hint, DType dtype, const Ints& shape) {
  return {code.fresh(hint), dtype, shape, contiguous_strides(shape)};
}

Variable Operands::converted(const Variable& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  Variable result = temporary(fmt::format("{}_{}", tensor.id, name_of(dtype)), dtype, tensor.shape);
  evaluate(result, fmt::format("xt::cast<{}>({})", type_of(dtype), view(tensor)));
  return result;
}

std::string Operands::holder(const Variable& tensor, std::string_view suffix,
                             const std::string& value) {
  Held& held = held_.at(tensor.id);
  std::string& name = held.holders[value];
  if (!name.empty()) return name;
  name = std::exchange(held.name_is_taken, true)
             ? code.fresh(fmt::format("{}_{}", tensor.id, suffix))
             : tensor.id;
  code.declare(name, value);
  return name;
}

std::string Operands::view(const Variable& tensor) {
  return held_.at(tensor.id).origin == Origin::view ? tensor.id : uniform_view(tensor);
}

std::string Operands::uniform_view(const Variable& tensor) {
  const Held& held = held_.at(tensor.id);
  code.define(kLists);
  code.define(kViewOf);
  include("views/xstrided_view.hpp");
  if (held.origin != Origin::buffer) {
    code.define(kAsView);
    return holder(tensor, "view", fmt::format("as_view({})", tensor.id));
  }
  return holder(tensor, "view",
                fmt::format("view_of({}, {}, {}, {}, {}, {})", held.pointer, held.tensor.elements,
                            shape(tensor.shape), strides(tensor), tensor.offset,
                            layout_of(held.tensor.order)));
}

std::string Operands::adapted(const Variable& tensor) {
  const Held& held = held_.at(tensor.id);
  std::string first = held.pointer;
  if (held.origin == Origin::view) {
    first += fmt::format(" + {}.data_offset()", tensor.id);
  } else if (tensor.offset != 0) {
    first += fmt::format(" + {}", tensor.offset);
  }
  return fmt::format("{}, {}, xt::no_ownership(), {}", first, tensor.count(), shape(tensor.shape));
}

std::string Operands::expression(const Variable& tensor) {
  const Held& held = held_.at(tensor.id);
  if (tensor.dtype != DType::f64) return view(tensor);
  if (held.origin == Origin::container) return tensor.id;
  if (held.tensor.order == Order::dynamic) return view(tensor);
  return holder(tensor, "array",
                fmt::format("xt::adapt<{}>({})", layout_of(held.tensor.order), adapted(tensor)));
}

bool Operands::is_adaptable(const Variable& tensor) const {
  return tensor.offset + tensor.count() <= held_.at(tensor.id).tensor.elements;
}

std::string Operands::adaptor(const Variable& tensor) {
  // An assignment may change an adaptor's strides, so none is used twice.
  const std::string value = fmt::format("xt::adapt({}, {})", adapted(tensor), strides(tensor));
  std::string name = holder(tensor, "array", value);
  held_.at(tensor.id).holders.erase(value);
  return name;
}

std::string Operands::any(const Variable& tensor) {
  return held_.at(tensor.id).origin == Origin::buffer ? view(tensor) : tensor.id;
}

}  // namespace strain::fuzz::xtensor
