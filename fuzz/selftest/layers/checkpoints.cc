// The lines that save a layer's parameters and load others into it.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "fuzz/process/temporary_folder.h"
#include "fuzz/selftest/layers/layer.h"

namespace strain::fuzz::layers {
namespace {

namespace fs = std::filesystem;

TemporaryFolder new_folder() {
  return TemporaryFolder(fs::temp_directory_path() / "strain-layers");
}

nn::Metadata draw_metadata(Random& random) {
  nn::Metadata metadata;
  for (std::int64_t left = random.below(3); left > 0; --left) {
    metadata[random.pick({"epoch", "", "a \"b\"", "é"})] = random.pick({"7", "", "\\\n\t", "名"});
  }
  return metadata;
}

/// Reads the file by the format's description, so that a mistake that the engine's writer and its
/// reader share is still seen.
void check_format(Stage& stage, const std::vector<std::byte>& bytes, const Arrays& arrays) {
  std::uint64_t length = bytes.size();
  if (length >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
  stage.require(length % 8 == 0 && length + 8 <= bytes.size(), "a header has the wrong length");
  const std::string header(reinterpret_cast<const char*>(bytes.data()) + 8, length);
  for (const auto& [name, array] : arrays) {
    const char* dtype =
        std::array{"F16", "BF16", "F32", "F64", "I32", "I64", "U8", "BOOL", "I8"}[static_cast<int>(
            array.dtype)];
    const std::string entry = fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[)",
                                          name, dtype, print_ints(array.shape));
    const std::size_t found = header.find(entry);
    stage.require(found != std::string::npos, "a header lacks an entry", entry);
    const std::uint64_t offset = std::strtoull(&header[found + entry.size()], nullptr, 10);
    const std::vector<std::byte> elements = bytes_of(array);
    const auto is_nan = [](const Number& x) { return std::isnan(x.value); };
    stage.require(
        offset % format_of(array.dtype).bytes == 0 &&
            8 + length + offset + elements.size() <= bytes.size() &&
            (std::ranges::any_of(array.values, is_nan) ||
             std::equal(elements.begin(), elements.end(), bytes.data() + 8 + length + offset)),
        "a file does not hold a tensor where its header says", name);
  }
}

void check_contents(Stage& stage, const nn::Safetensors& got, const nn::Parameters& saved,
                    const Arrays& arrays, const nn::Metadata& metadata) {
  stage.require(got.tensors.names() == saved.names() && got.metadata == metadata,
                "names or metadata change in a file");
  for (const auto& [name, tensor] : got.tensors) {
    stage.expect("a tensor from a file", tensor, arrays.at(name), name);
  }
}

/// Replaces an older file, perhaps through a link, after a save that fails and must leave it.
void save_to_file(Stage& stage, const nn::Parameters& saved, const Arrays& arrays,
                  const nn::Metadata& metadata) {
  const TemporaryFolder folder = new_folder();
  const fs::path file = folder / "model";
  fs::create_symlink("model", folder / "link");
  fs::create_symlink("loop", folder / "loop");
  const fs::path path = stage.random.percent(50) ? file : folder / "link";
  stage.expect_refusal<FileError>("reading a missing file or a folder", [&] {
    nn::read_safetensors(stage.random.percent(50) ? path : folder / "");
  });
  stage.expect_refusal<FileError>("saving where no file can be", [&] {
    nn::save(saved, folder / stage.random.pick({"", "missing/model", "loop"}));
  });
  nn::save({}, path, {{"age", "old"}});
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(file, mode);
  stage.expect_refusal<ValueError>("saving under a reserved name",
                                   [&] { nn::save({{"__metadata__", ones(1)}}, path); });
  stage.require(nn::read_safetensors(file).metadata.contains("age"), "a failed save loses a file");
  nn::save(saved, path, metadata);
  stage.require(fs::status(file).permissions() == mode && fs::is_symlink(folder / "link") &&
                    std::distance(fs::directory_iterator(folder.path()), {}) == 3,
                "a save changes permissions, replaces a link or leaves a file behind");
  check_contents(stage, nn::read_safetensors(file), saved, arrays, metadata);
}

void save(Stage& stage) {
  const Layer& layer = *stage.layers.at(stage.operand());
  const Array extra = stage.draw(stage.dtype(), stage.draw_shape(stage.integer("rank")));
  const nn::Parameters saved = {{"extra", std::vector{stage.place(extra)}},
                                {"model", layer.parameters}};
  Arrays arrays = {{"extra.0", extra}};
  for (const auto& [name, array] : layer.held) arrays["model." + name] = array;
  stage.require(
      saved.under("model").names() == layer.parameters.names() && saved.size() == arrays.size(),
      "nested parameters have the wrong names");
  const std::string listing = to_string(saved);
  for (const auto& [name, tensor] : saved) {
    const std::size_t at = listing.find_first_not_of(' ', listing.find(name + "  ") + name.size());
    stage.require(listing.substr(at).starts_with(describe(tensor) + "\n"),
                  "a list of parameters is printed wrongly", listing);
  }
  const nn::Metadata metadata = draw_metadata(stage.random);
  const std::vector<std::byte> bytes = nn::to_safetensors(saved, metadata);
  check_format(stage, bytes, arrays);
  check_contents(stage, nn::parse_safetensors(bytes), saved, arrays, metadata);
  stage.expect_refusal<FileError>("a file that was cut short", [&] {
    nn::parse_safetensors(std::span(bytes).first(stage.random.below(std::ssize(bytes))));
  });
  if (stage.flag("file")) save_to_file(stage, saved, arrays, metadata);
}

void load(Stage& stage) {
  Layer& layer = *stage.layers.at(stage.operand());
  const std::string& flaw = stage.word("flaw");
  std::vector<std::string> names = layer.parameters.names();
  stage.random.shuffle(names);
  const std::string victim = stage.random.among(names);
  nn::Parameters destination = layer.parameters;
  nn::Parameters source;
  Arrays arrays;
  for (const std::string& name : names) {
    const std::string_view own_flaw = name == victim ? std::string_view(flaw) : "none";
    Shape shape = layer.held.at(name).shape;
    if (own_flaw == "shape") shape.insert(shape.begin(), 1);
    arrays[name] = stage.draw(own_flaw == "dtype" ? DType::i32 : stage.dtype(), shape);
    if (own_flaw != "missing") source.add(name, stage.place(arrays[name]));
  }
  if (flaw == "extra") source.add("spare", ones(1));
  if (flaw == "tied" || stage.random.percent(20)) {
    // One tensor under two names must be given the same values under both.
    const Tensor shared = zeros(2);
    destination.add("tied", std::vector{shared, shared});
    source.add("tied", std::vector{ones(2), full(2, flaw == "tied" ? 2 : 1)});
  }
  const auto transfer = [&] {
    if (!stage.flag("file")) return nn::assign(destination, source);
    const TemporaryFolder folder = new_folder();
    const nn::Metadata metadata = draw_metadata(stage.random);
    nn::save(source, folder / "model", metadata);
    stage.require(nn::load(destination, folder / "model") == metadata, "load loses metadata");
  };
  if (flaw != "none") {
    const std::string message =
        stage.expect_refusal<nn::ParameterError>("loading with the flaw " + flaw, transfer);
    const std::string blamed = flaw == "extra" ? "spare" : flaw == "tied" ? "tied.1" : victim;
    stage.require(message.find(blamed) != std::string::npos, "an error omits the name to blame");
    return;
  }
  transfer();
  for (const auto& [name, tensor] : layer.parameters) {
    stage.expect("a loaded parameter", tensor, converted(arrays.at(name), layer.dtype), name);
  }
  layer.held = read(layer.parameters);

  // Each source here is the other name's destination.
  const Array first = stage.draw(layer.dtype, {2});
  const Array second = stage.draw(layer.dtype, {2});
  const Tensor a = stage.place(first);
  const Tensor b = stage.place(second);
  nn::assign({{"a", a}, {"b", b}}, {{"a", b}, {"b", a}});
  stage.expect("a swapped parameter", a, second);
  stage.expect("a swapped parameter", b, first);
}

/// The file has some of the layer's names, and perhaps one more.
void load_part(Stage& stage) {
  Layer& layer = *stage.layers.at(stage.operand());
  nn::Parameters source;
  nn::Loaded expected{{}, {}, draw_metadata(stage.random)};
  for (const auto& [name, tensor] : layer.parameters) {
    if (stage.random.percent(40)) {
      expected.missing.push_back(name);
    } else {
      source.add(
          name, stage.place(layer.held[name] = stage.draw(layer.dtype, layer.held.at(name).shape)));
    }
  }
  const bool shares_a_name = !source.empty();
  if (stage.random.percent(50)) source.add(expected.extra.emplace_back("spare"), ones(1));
  const TemporaryFolder folder = new_folder();
  nn::save(source, folder / "model", expected.metadata);
  const auto transfer = [&] {
    const nn::Loaded got = nn::load_matching(layer.parameters, folder / "model");
    stage.require(got.missing == expected.missing && got.extra == expected.extra &&
                      got.metadata == expected.metadata,
                  "load_matching reports the wrong names or metadata");
  };
  shares_a_name ? transfer()
                : void(stage.expect_refusal<nn::ParameterError>("loading no parameter", transfer));
}

}  // namespace

Uses checkpoint_uses() {
  // If no folder can be made, this fails at the start, and is not taken for a finding later.
  new_folder();
  return {
      {{.name = "save",
        .takes = {"layer"},
        .fields = {flag_field("file"), any_dtype_field(), rank_field()},
        .most = 1},
       save},
      {{.name = "load",
        .takes = {"layer"},
        .fields = {flag_field("file"), float_dtype_field(),
                   word_field("flaw", {"none", "missing", "extra", "shape", "dtype", "tied"})},
        .most = 2},
       load},
      {{.name = "load_matching", .takes = {"layer"}, .most = 1}, load_part},
  };
}

}  // namespace strain::fuzz::layers
