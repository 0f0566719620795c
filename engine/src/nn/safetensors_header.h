#pragma once

// The JSON header of a safetensors file:
//
//     {"__metadata__":{"epoch":"3"},"bias":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "strain/nn/safetensors.h"

namespace strain::detail {

/// The limit that the format's reference reader sets.
inline constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;

/// One of the format's dtypes.
struct FileDType {
  std::string_view name;
  std::int64_t bits;
  /// Absent if the engine has no such dtype.
  std::optional<DType> in_engine = std::nullopt;
};

/// Null if the format has no such dtype.
const FileDType* find_file_dtype(std::string_view name);
const FileDType& file_dtype_of(DType dtype);

struct HeaderEntry {
  std::string name;
  const FileDType* dtype = nullptr;
  std::vector<std::uint64_t> shape;
  /// The tensor's bytes, counted from the end of the header.
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// The size that the entry's shape and dtype call for. It saturates.
std::int64_t bits_of(const HeaderEntry& entry);

/// The entry's shape, if a tensor of the engine can have it.
std::optional<Dims> shape_in_engine(const HeaderEntry& entry);

struct Header {
  std::vector<HeaderEntry> entries;
  nn::Metadata metadata;
};

/// Thrown for bytes that break the format. The reader turns it into a FileError that names the
/// file.
struct FormatProblem {
  const char* reason;
  std::vector<Detail> details;
};

/// The entries that it gives have distinct names, and their ranges, each of the right size, cover
/// exactly `data_bytes`. Throws FormatProblem for any other header.
Header parse_header(std::string_view json, std::uint64_t data_bytes);

/// Throws ValueError, in the name of the running op, for what the format cannot hold.
std::string format_header(const Header& header);

}  // namespace strain::detail
