#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "fuzz/program/name.h"
#include "strain/fuzz/arguments.h"

namespace strain::fuzz {

inline constexpr std::array kDTypes = {DType::f16, DType::bf16, DType::f32,    DType::f64,
                                       DType::i32, DType::i64,  DType::u8,     DType::boolean,
                                       DType::i8,  DType::i16,  DType::f8e4m3, DType::f8e5m2};

constexpr std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, kDTypes.size()> kNames = {
      "f16", "bf16", "f32", "f64", "i32", "i64", "u8", "bool", "i8", "i16", "f8e4m3", "f8e5m2"};
  return kNames[static_cast<std::size_t>(dtype)];
}

inline std::optional<DType> dtype_named(std::string_view name) {
  for (const DType dtype : kDTypes) {
    if (is_same_name(name_of(dtype), name)) return dtype;
  }
  return std::nullopt;
}

}  // namespace strain::fuzz
