#pragma once

// Parameters in the safetensors format, which PyTorch reads and writes through the `safetensors`
// package. Whatever is wrong with a file or its contents, the error is a FileError.

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "strain/nn/parameters.h"

namespace strain::nn {

/// Free-form text stored beside the tensors.
using Metadata = std::map<std::string, std::string>;

/// What a file holds: new contiguous CPU tensors, in the order of its header. One that the engine
/// cannot hold is there as an opaque tensor, which is saved as it was read and refuses other uses.
struct Safetensors {
  Parameters tensors;
  Metadata metadata;
};

/// Writes a new file beside `path` and renames it over `path` once it is on disk, so a failure or a
/// crash leaves the old file whole. The old file's permissions are kept, and links are followed.
void save(const Parameters& parameters, const std::filesystem::path& path,
          const Metadata& metadata = {}, Site site = Site::current());

/// Reads the file and `assign`s it to `parameters`. If it throws, they are as they were.
Metadata load(const Parameters& parameters, const std::filesystem::path& path,
              Site site = Site::current());

struct Loaded {
  /// The parameters that the file lacks, and its tensors that no parameter is named for.
  std::vector<std::string> missing;
  std::vector<std::string> extra;
  Metadata metadata;
};

/// As `load`, for the names that both sides have. Throws ParameterError if there are none.
[[nodiscard]] Loaded load_matching(const Parameters& parameters, const std::filesystem::path& path,
                                   Site site = Site::current());

Safetensors read_safetensors(const std::filesystem::path& path, Site site = Site::current());

/// The same from memory. Any bytes are safe to pass, and the memory used is proportional to their
/// number, whatever sizes they claim.
Safetensors parse_safetensors(std::span<const std::byte> bytes, Site site = Site::current());

/// The bytes that `save` would write. Equal arguments give equal bytes.
std::vector<std::byte> to_safetensors(const Parameters& parameters, const Metadata& metadata = {},
                                      Site site = Site::current());

}  // namespace strain::nn
