#include "fuzz/foreign/call.h"

#include "fuzz/ops/table.h"
#include "fuzz/program/dtype.h"

namespace strain::fuzz {
namespace {

static_assert(static_cast<int>(Form::in_place) == STRAIN_IN_PLACE &&
              static_cast<int>(Form::out) == STRAIN_OUT);

void set_number(StrainAttribute& attribute, const Scalar& scalar) {
  if (const auto* real = std::get_if<double>(&scalar)) {
    attribute.kind = STRAIN_REAL;
    attribute.real = *real;
    return;
  }
  const auto* flag = std::get_if<bool>(&scalar);
  attribute.kind = flag != nullptr ? STRAIN_FLAG : STRAIN_INTEGER;
  attribute.integer = flag != nullptr ? std::int64_t{*flag} : std::get<std::int64_t>(scalar);
  attribute.real = static_cast<double>(attribute.integer);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are string literals.
const char* c_name_of(DType dtype) { return name_of(dtype).data(); }

StrainTensor c_tensor_of(const Layout& layout) {
  return {.dtype = c_name_of(layout.dtype),
          .rank = layout.shape.size(),
          .shape = layout.shape.data(),
          .strides = layout.strides.data(),
          .offset = layout.offset,
          .storage = nullptr,
          .storage_bytes = 0};
}

ForeignCall::ForeignCall(const Call& call,
                         const std::function<StrainHandle(const Handle&)>& number_of,
                         std::optional<Dialect> dialect) {
  for (const Handle* operand : call.operands) operands_.push_back(number_of(*operand));
  for (const Parameter& parameter : find_op(call.op)->parameters) {
    if (!call.arguments.has(parameter.key)) continue;
    StrainAttribute& attribute = attributes_.emplace_back();
    attribute.key = keep(parameter.key);
    if (parameter.type == Parameter::Type::word || parameter.type == Parameter::Type::dtype) {
      attribute.kind = STRAIN_WORD;
      attribute.word = call.arguments.word(parameter.key).c_str();
    } else if (parameter.type == Parameter::Type::ints) {
      const Ints& ints = lists_.emplace_back(call.arguments.ints(parameter.key));
      attribute.kind = STRAIN_INTS;
      attribute.ints = ints.data();
      attribute.int_count = ints.size();
      if (dialect) attribute.source = keep(source_of(ints, *dialect));
    } else {
      const Scalar scalar = call.arguments.scalar(parameter.key);
      set_number(attribute, scalar);
      if (dialect) attribute.source = keep(source_of(scalar, *dialect));
    }
  }
  for (const Meant& result : call.results) {
    StrainTensor& expected = expected_.emplace_back();
    expected.dtype = c_name_of(result.dtype);
    expected.rank = result.shape.size();
    expected.shape = result.shape.data();
  }
  call_ = {.size = sizeof(StrainCall),
           .op = keep(call.op),
           .form = static_cast<std::int32_t>(call.form),
           .operands = operands_.data(),
           .operand_count = operands_.size(),
           .out = call.out != nullptr ? number_of(*call.out) : 0,
           .attributes = attributes_.data(),
           .attribute_count = attributes_.size(),
           .compute = c_name_of(call.compute),
           .expected = expected_.data(),
           .expected_count = expected_.size(),
           // The room to spare lets an engine show that it gives too many.
           .result_capacity = expected_.size() + Op::kMany};
}

}  // namespace strain::fuzz
