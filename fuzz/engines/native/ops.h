#pragma once

#include <array>

#include "strain/fuzz/adapter.h"
#include "strain/strain.h"

namespace strain::fuzz::native {

namespace engine = ::strain;

/// In the order of DType.
inline constexpr std::array kEngineDTypes = {
    engine::DType::kF16, engine::DType::kBF16, engine::DType::kF32,
    engine::DType::kF64, engine::DType::kI32,  engine::DType::kI64,
    engine::DType::kU8,  engine::DType::kBool, engine::DType::kI8};

inline engine::DType to_engine(DType dtype) {
  return kEngineDTypes[static_cast<std::size_t>(dtype)];
}

bool has_op(std::string_view op);
/// For an op that the engine has.
std::vector<Handle> run_op(const Call& call);
std::string spell_op(const Call& call);

}  // namespace strain::fuzz::native
