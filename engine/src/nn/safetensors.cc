// A file is a little-endian u64, that many bytes of JSON header, and then the tensors' elements.

#include "strain/nn/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "autograd/call.h"
#include "base/arithmetic.h"
#include "base/printable.h"
#include "kernels/copy.h"
#include "nn/assignment.h"
#include "nn/file.h"
#include "nn/safetensors_header.h"
#include "strain/ops/read.h"
#include "tensor/storage.h"

namespace strain::nn {

using namespace detail;

namespace {

static_assert(std::endian::native == std::endian::little, "elements are copied as they lie");

using Read = FunctionRef<void(std::uint64_t offset, std::span<std::byte> into)>;
using Write = FunctionRef<void(std::span<const std::byte>)>;

constexpr std::uint64_t kLengthBytes = sizeof(std::uint64_t);

std::span<std::byte> all_bytes(const Tensor& contiguous) {
  return {bytes_of(contiguous),
          static_cast<std::size_t>(contiguous.numel() * size_of(contiguous.dtype()))};
}

/// Recognises what often stands where a safetensors file should be, by its first eight bytes.
const char* likely_cause(std::string_view start) {
  if (start.starts_with("PK\3\4") || start.starts_with("\x80\2")) {
    return "it looks like a torch.save file; write it with safetensors.torch.save_file";
  }
  if (start == "version ") return "it looks like a Git LFS pointer; run git lfs pull";
  if (start.starts_with("\x1f\x8b")) return "it looks compressed with gzip; unpack it first";
  return "it is damaged, or in another format";
}

std::string read_header(std::uint64_t size, Read read) {
  if (size < kLengthBytes) {
    throw FormatProblem{"the file is too short to hold a header",
                        {{"size", fmt::format("{} bytes", size)}}};
  }
  std::uint64_t length = 0;
  read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxHeaderBytes) {
    throw FormatProblem{
        "this is not a safetensors file",
        {{"header", fmt::format("claims {} bytes; the limit is {}", length, kMaxHeaderBytes)},
         {"cause", likely_cause({reinterpret_cast<const char*>(&length), kLengthBytes})}}};
  }
  if (length > size - kLengthBytes) {
    throw FormatProblem{
        "the header runs past the end of the file",
        {{"header", fmt::format("claims {} bytes; {} are left", length, size - kLengthBytes)},
         {"fix", "the file may have been cut short; copy or save it again"}}};
  }
  std::string json(length, ' ');
  read(kLengthBytes, std::as_writable_bytes(std::span(json)));
  return json;
}

Tensor read_tensor(const HeaderEntry& entry, std::uint64_t offset, Read read) {
  const std::optional<DType> dtype = entry.dtype->in_engine;
  if (const std::optional<Dims> shape = shape_in_engine(entry); dtype && shape) {
    Tensor tensor = allocate(*shape, *dtype, Device());
    read(offset, all_bytes(tensor));
    normalize_bools(tensor);
    return tensor;
  }
  std::vector<std::byte> bytes(entry.end - entry.begin);
  read(offset, bytes);
  return Tensor(OpaqueTensor{entry.name, std::string(entry.dtype->name), entry.shape,
                             std::move(bytes), dtype.has_value()});
}

/// `source` goes at the top of an error's details.
Safetensors decode(std::uint64_t size, Read read, const Detail& source) try {
  const std::string json = read_header(size, read);
  const std::uint64_t start = kLengthBytes + json.size();
  Header header = parse_header(json, size - start);
  Safetensors contents{{}, std::move(header.metadata)};
  for (const HeaderEntry& entry : header.entries) {
    contents.tensors.add(entry.name,
                         read_tensor(entry, start + static_cast<std::uint64_t>(entry.begin), read));
  }
  return contents;
} catch (const FormatProblem& problem) {
  std::vector<Detail> details = with_site({source});
  details.insert(details.end(), problem.details.begin(), problem.details.end());
  throw FileError(current_op().name(), problem.reason, details);
}

/// Its bytes start at 0.
HeaderEntry entry_for(const std::string& name, const Tensor& tensor) {
  const OpaqueTensor* const opaque = tensor.opaque();
  if (opaque == nullptr) {
    return {name,
            &file_dtype_of(tensor.dtype()),
            {tensor.shape().begin(), tensor.shape().end()},
            0,
            saturating_mul(tensor.numel(), size_of(tensor.dtype()))};
  }
  HeaderEntry entry{name, find_file_dtype(opaque->dtype), opaque->shape, 0,
                    std::ssize(opaque->bytes)};
  if (entry.dtype == nullptr || bits_of(entry) != saturating_mul(entry.end, 8)) {
    refuse<ValueError>("an opaque tensor's dtype is not the format's, or does not fit its bytes",
                       {{"tensor", printable(name) + ", " + describe(tensor)}});
  }
  return entry;
}

void encode(const Parameters& parameters, const Metadata& metadata, Write write) {
  Header header{{}, metadata};
  for (const auto& [name, tensor] : parameters) header.entries.push_back(entry_for(name, tensor));
  // With the widest elements first, every tensor is aligned and there is no need for gaps.
  std::vector<Tensor> in_file_order;
  std::int64_t offset = 0;
  for (const std::int64_t width : {8, 4, 2, 1}) {
    for (HeaderEntry& entry : header.entries) {
      if (ceil_div(entry.dtype->bits, 8) != width) continue;
      in_file_order.push_back(*parameters.find(entry.name));
      entry.begin = offset;
      entry.end = offset = saturating_add(offset, entry.end);
    }
  }
  const std::string json = format_header(header);
  const std::uint64_t length = json.size();
  write(std::as_bytes(std::span(&length, 1)));
  write(std::as_bytes(std::span(json)));
  for (const Tensor& tensor : in_file_order) {
    if (const OpaqueTensor* opaque = tensor.opaque()) {
      write(opaque->bytes);
    } else {
      const Tensor host = contiguous_on_host(tensor, tensor.dtype(), current_op());
      write(all_bytes(host));
    }
  }
}

}  // namespace

Safetensors parse_safetensors(std::span<const std::byte> bytes, Site site) {
  const Call call("parse_safetensors", site, {});
  const auto read = [&](std::uint64_t offset, std::span<std::byte> into) {
    std::copy_n(bytes.subspan(offset).begin(), into.size(), into.begin());
  };
  return decode(bytes.size(), read, {"input", fmt::format("{} bytes", bytes.size())});
}

Safetensors read_safetensors(const std::filesystem::path& path, Site site) {
  const Call call("read_safetensors", site, {});
  const InputFile file(path);
  const auto read = [&](std::uint64_t offset, std::span<std::byte> into) {
    file.read(offset, into);
  };
  return decode(file.size(), read, {"file", path.string()});
}

Metadata load(const Parameters& parameters, const std::filesystem::path& path, Site site) {
  const Call call("load", site, {});
  Safetensors contents = read_safetensors(path, site);
  assign_by_name(parameters, contents.tensors, {{"file", path.string()}});
  return std::move(contents.metadata);
}

Loaded load_matching(const Parameters& parameters, const std::filesystem::path& path, Site site) {
  const Call call("load_matching", site, {});
  Safetensors contents = read_safetensors(path, site);
  Loaded loaded{{}, {}, std::move(contents.metadata)};
  Parameters wanted;
  Parameters found;
  for (const auto& [name, tensor] : parameters) {
    contents.tensors.find(name) ? wanted.add(name, tensor) : loaded.missing.push_back(name);
  }
  for (const auto& [name, tensor] : contents.tensors) {
    parameters.find(name) ? found.add(name, tensor) : loaded.extra.push_back(name);
  }
  // With no name in common, the error lists those of both sides.
  assign_by_name(wanted.empty() ? parameters : wanted, wanted.empty() ? contents.tensors : found,
                 {{"file", path.string()}});
  return loaded;
}

std::vector<std::byte> to_safetensors(const Parameters& parameters, const Metadata& metadata,
                                      Site site) {
  const Call call("to_safetensors", site, {});
  std::vector<std::byte> all;
  encode(parameters, metadata, [&](std::span<const std::byte> bytes) {
    all.insert(all.end(), bytes.begin(), bytes.end());
  });
  return all;
}

void save(const Parameters& parameters, const std::filesystem::path& path, const Metadata& metadata,
          Site site) {
  const Call call("save", site, {});
  ReplacementFile file(path);
  encode(parameters, metadata, [&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace strain::nn
