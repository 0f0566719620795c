#pragma once

// Safetensors files as strings.

#include <string>
#include <vector>

#include "strain/nn/safetensors.h"
#include "tests/nn/refusal.h"

namespace strain {

inline std::string encoded(const nn::Parameters& parameters, const nn::Metadata& metadata = {}) {
  const std::vector<std::byte> bytes = nn::to_safetensors(parameters, metadata);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The copy has no spare capacity, so that ASan sees a read past its end.
inline nn::Safetensors parse(const std::string& file) {
  const std::vector<char> exact(file.begin(), file.end());
  return nn::parse_safetensors(std::as_bytes(std::span(exact)));
}

inline std::string length_field(std::uint64_t length) {
  return {reinterpret_cast<const char*>(&length), sizeof length};
}

inline std::string file_of(const std::string& header, std::size_t data_bytes = 0) {
  return length_field(header.size()) + header + std::string(data_bytes, '\0');
}

inline std::string entry(const std::string& name, const std::string& shape,
                         const std::string& offsets, const std::string& dtype = "\"F32\"") {
  return '"' + name + R"(":{"dtype":)" + dtype + R"(,"shape":)" + shape + R"(,"data_offsets":)" +
         offsets + "}";
}

inline std::string problem_with(const std::string& file) {
  return refusal<FileError>([&] { parse(file); });
}

}  // namespace strain
