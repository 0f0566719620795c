#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "strain/strain.h"
#include "tests/nn/safetensors_bytes.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

const fs::path kFixtures = STRAIN_NN_FIXTURES;

std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::string problem_with_entries(const std::string& entries, std::size_t data_bytes) {
  return problem_with(file_of("{" + entries + "}", data_bytes));
}

/// What fixtures/strain-0.1.safetensors holds.
nn::Parameters every_dtype() {
  const Tensor values = tensor<double>({0, 1, 2, 100, 7, 255}, {2, 3});
  nn::Parameters all;
  for (const DType dtype : {DType::kBool, DType::kU8, DType::kI32, DType::kI64, DType::kF16,
                            DType::kBF16, DType::kF32, DType::kF64}) {
    all.add("dtypes." + std::string(to_string(dtype)), to(values, dtype));
  }
  all.add("scalar", full({}, -0.5));
  all.add("empty", zeros({0, 3}));
  all.add("naïve \"name\"", ones(1));
  return all;
}

const nn::Metadata kMetadata = {{"epoch", "3"}, {"note", "two\nlines"}};

void expect_same(const nn::Parameters& actual, const nn::Parameters& expected) {
  ASSERT_EQ(actual.names(), expected.names());
  for (const auto& [name, tensor] : expected) {
    EXPECT_EQ(describe(actual.at(name)), describe(tensor)) << name;
    EXPECT_EQ(to_vector<double>(actual.at(name)), to_vector<double>(tensor)) << name;
  }
}

TEST(Safetensors, AFileFromRelease01StillOpensAndIsStillWhatIsWritten) {
  const fs::path path = kFixtures / "strain-0.1.safetensors";
  const nn::Safetensors file = nn::read_safetensors(path);
  expect_same(file.tensors, every_dtype());
  EXPECT_EQ(file.metadata, kMetadata);
  EXPECT_EQ(encoded(every_dtype(), kMetadata), contents_of(path));
}

TEST(Safetensors, AModelSavedByPyTorchLoadsAndGivesPyTorchsOutput) {
  Random random(1);
  const nn::GRU gru(3, 2, random, {.num_layers = 2, .bidirectional = true, .dtype = DType::kF64});
  const nn::MultiheadAttention attention(4, 2, random, {.dtype = DType::kF64});
  const nn::MultiheadAttention cross(
      4, 2, random, {.kdim = 3, .vdim = 2, .batch_first = true, .dtype = DType::kF64});
  const nn::Linear head(4, 2, random, {.dtype = DType::kF64});
  const Tensor input = zeros({3, 2, 3}, DType::kF64);
  const Tensor expected = zeros({3, 2, 4}, DType::kF64);
  nn::load({{"gru", gru},
            {"attention", attention},
            {"cross", cross},
            {"head", head},
            {"input", input},
            {"output", expected}},
           kFixtures / "pytorch.safetensors");
  const Tensor states = gru(input).output;
  const Tensor values = head(attention(states, states, states).output);
  EXPECT_THAT(to_vector<double>(cross(states, input, values).output),
              Pointwise(DoubleNear(0x1p-40), to_vector<double>(expected)));
}

TEST(Safetensors, AnyLayoutAndDeviceIsWrittenInRowMajorOrder) {
  const Tensor base = view(arange(6, DType::kF32, Device::simulated()), {2, 3});
  const nn::Parameters read = parse(encoded({{"transposed", transpose(base, 0, 1)},
                                             {"row", select(base, 0, 1)},
                                             {"expanded", expand(ones(1), 2)}}))
                                  .tensors;
  expect_same(read, {{"transposed", tensor<float>({0, 3, 1, 4, 2, 5}, {3, 2})},
                     {"row", tensor<float>({3, 4, 5})},
                     {"expanded", ones(2)}});
}

TEST(Safetensors, NanPayloadsAndNegativeZeroSurvive) {
  const std::uint32_t bits[] = {0x7fa00001, 0x80000000, 0xff800000, 1};
  const std::string file =
      encoded({{"x", from_bytes(std::as_bytes(std::span(bits)), DType::kF32, 4)}});
  EXPECT_TRUE(file.ends_with({reinterpret_cast<const char*>(bits), sizeof bits}));
  EXPECT_EQ(encoded(parse(file).tensors), file);
}

TEST(Safetensors, OtherWritersSpellingsAreRead) {
  EXPECT_TRUE(parse(file_of("{}")).tensors.empty());
  const std::string header =
      "\xEF\xBB\xBF {\r\n\t\"__metadata__\" : null,\r\n"
      R"("\u0062": {"data_offsets": [1, 5], "shape": [], "dtype": "I32"},)" +
      entry("a", "[1]", "[0,1]", "\"BOOL\"") + "," + entry("", "[0]", "[1,1]") + "}\n ";
  expect_same(parse(file_of(header) + std::string("\x07\x09\0\0\0", 5)).tensors,
              {{"b", full({}, 9, DType::kI32)}, {"a", ones(1, DType::kBool)}, {"", zeros(0)}});
}

TEST(Safetensors, FurtherFieldsOfATensorArePassedOver) {
  const std::string header =
      R"({"w":{"by":{"dtype":[1,-2,{"shape":null}],"":[[]]},"dtype":"U8","n":1.5,"shape":[],)"
      R"("s":"x","b":true,"data_offsets":[0,1],"deep":)" +
      std::string(100'000, '[') + std::string(100'000, ']') + "}}";
  expect_same(parse(file_of(header) + "\x07").tensors, {{"w", full({}, 7, DType::kU8)}});
}

TEST(Safetensors, EveryTruncationIsRefused) {
  const std::string file = encoded(every_dtype(), kMetadata);
  for (std::size_t size = 0; size < file.size(); ++size) {
    ASSERT_THAT(problem_with(file.substr(0, size)), Says(size < 8 ? "too short" : "cut short"));
  }
}

TEST(Safetensors, AHugeHeaderLengthIsRefusedAndOtherFormatsAreNamed) {
  EXPECT_THAT(problem_with(length_field(~0ULL) + "{}"), Says("not a safetensors file"));
  EXPECT_THAT(problem_with(length_field(100'000'001) + "{}"), Says("the limit is 100000000"));
  EXPECT_THAT(problem_with(length_field(99'999'999) + "{}"), Says("runs past the end"));
  EXPECT_THAT(problem_with(std::string("PK\3\4\0\0\x08\x08", 8)), Says("torch.save"));
  EXPECT_THAT(problem_with("version 1\noid sha256:0"), Says("Git LFS"));
}

TEST(Safetensors, BadJsonIsRefusedAtAnyDepth) {
  for (const std::string& header : {std::string(), std::string("{"), std::string("{}{}"),
                                    std::string("{\"\xff\":{}}"), std::string("{}\0x", 4)}) {
    EXPECT_THAT(problem_with(file_of(header)), Says("not valid JSON", "of the header"));
  }
  const std::string deep(1'000'000, '[');
  std::string nested;
  for (int depth = 0; depth < 100'000; ++depth) nested += R"({"shape":)";
  for (const std::string& header : {deep, nested, R"({"a":{"shape":)" + deep, std::string("7")}) {
    EXPECT_THAT(problem_with(file_of(header)), Says("wrong form"));
  }
}

TEST(Safetensors, BadFieldsAreRefusedByName) {
  const auto with_shape = [](const std::string& shape) {
    return problem_with_entries(entry("w", shape, "[0,4]"), 4);
  };
  for (const char* shape : {"[-1]", "[1.0]", "[\"1\"]", "[[1]]", "1", "null", "[true]", "{}",
                            "[18446744073709551616]", "[99999999999999999999999]"}) {
    EXPECT_THAT(with_shape(shape), Says("wrong form", "w, shape")) << shape;
  }
  for (const char* offsets :
       {"[]", "[0]", "[0,4,8]", "[4,0]", "[-4,0]", "[0,9223372036854775808]"}) {
    EXPECT_THAT(problem_with_entries(entry("w", "[1]", offsets), 4), Says("w, data_offsets"));
  }
  EXPECT_THAT(problem_with_entries(entry("w", "[1]", "[0,1]", "\"I9\""), 1),
              Says("not one of the format's", "I9", "F8_E4M3"));
  EXPECT_THAT(problem_with_entries(entry("w", "[1]", "[0,4]", "[4]"), 4), Says("w, dtype"));
  EXPECT_THAT(problem_with_entries(R"("w":{"dtype":"U8","data_offsets":[0,1]})", 1),
              Says("lacks a field", "w, shape"));
  EXPECT_THAT(problem_with_entries(R"("w":{"strides":[1]})", 0), Says("lacks a field", "strides"));
  EXPECT_THAT(problem_with_entries(R"("w":null)", 0), Says("wrong form", "an object"));
  EXPECT_THAT(problem_with_entries(R"("__metadata__":{"epoch":3})", 0), Says("epoch", "a string"));
}

TEST(Safetensors, RepeatedNamesAreRefused) {
  EXPECT_THAT(
      problem_with_entries(entry("w", "[]", "[0,4]") + "," + entry("\\u0077", "[]", "[4,8]"), 8),
      Says("a name twice", "w"));
  EXPECT_THAT(problem_with_entries(R"("w":{"shape":[1],"shape":[2]})", 0), Says("twice", "shape"));
  EXPECT_THAT(problem_with_entries(R"("__metadata__":{"k":"1","k":"2"})", 0), Says("twice"));
}

TEST(Safetensors, SizesAndOffsetsMustAddUp) {
  const auto one = [](const std::string& shape, const std::string& offsets, std::size_t bytes) {
    return problem_with_entries(entry("w", shape, offsets), bytes);
  };
  const auto two = [](const std::string& offsets, std::size_t bytes) {
    return problem_with_entries(entry("a", "[2]", "[0,8]") + "," + entry("b", "[2]", offsets),
                                bytes);
  };
  EXPECT_EQ(two("[8,16]", 16), "no error");
  EXPECT_THAT(two("[4,12]", 12), Says("two tensors overlap", "a, f32 [2]", "b, f32 [2]"));
  EXPECT_THAT(two("[0,8]", 8), Says("two tensors overlap"));
  EXPECT_THAT(two("[12,20]", 20), Says("belongs to no tensor", "bytes 8 to 12"));
  EXPECT_THAT(two("[8,16]", 17), Says("belongs to no tensor", "bytes 16 to 17"));
  EXPECT_THAT(one("[3]", "[0,8]", 8), Says("do not fit its shape", "12 bytes"));
  EXPECT_THAT(one("[1000000000000]", "[0,4000000000000]", 8), Says("past the end of the file"));
  // Each of these products is 0 or 4 when it wraps.
  for (const char* shape : {"[4294967296,4294967296]", "[4611686018427387904]",
                            "[4611686018427387905]", "[9223372036854775808,2]"}) {
    EXPECT_THAT(one(shape, "[0,0]", 0), Says("size overflows")) << shape;
  }
}

TEST(Safetensors, ANameFromAFileCannotFloodOrControlTheTerminal) {
  const std::string error =
      problem_with_entries("\"\\u001b[2J" + std::string(9999, 'x') + "\":1", 0);
  EXPECT_THAT(error, Says("\\x1b[2Jxxx"));
  EXPECT_LT(error.size(), 500U);
}

TEST(Safetensors, RandomDamageGivesAFileErrorOrContentsThatRoundTrip) {
  const std::string original = encoded(every_dtype(), kMetadata);
  const std::string_view alphabet = "0123456789{}[]\",:-e\\ \xff";
  Random random(1);
  int accepted = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string file = original;
    for (std::uint64_t edits = 1 + random.below(2); edits > 0; --edits) {
      file[random.below(file.size())] = alphabet[random.below(alphabet.size())];
    }
    if (problem_with(file) != "no error") continue;
    const std::string rewritten = encoded(parse(file).tensors);
    ASSERT_EQ(encoded(parse(rewritten).tensors), rewritten);
    ++accepted;
  }
  EXPECT_GT(accepted, 20);
  EXPECT_LT(accepted, 500);
}

class Files : public ::testing::Test {
 protected:
  Files() {
    std::string pattern = ::testing::TempDir() + "strain-nn-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) std::abort();
    folder_ = pattern;
    path_ = folder_ / "model.safetensors";
    nn::save(old_, path_);
  }
  ~Files() override { fs::remove_all(folder_); }

  void expect_only_the_old_file() const {
    EXPECT_EQ(contents_of(path_), encoded(old_));
    EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
  }

  const nn::Parameters old_ = {{"w", tensor<float>({1, 2})}};
  const nn::Parameters large_ = {{"w", ones(10'000)}};
  fs::path folder_;
  fs::path path_;
};

TEST_F(Files, SaveReplacesTheFileAndLoadGivesItsValuesAndMetadata) {
  expect_only_the_old_file();
  nn::save({{"w", tensor<float>({3, 4})}}, path_, kMetadata);
  const Tensor weight = set_requires_grad(zeros(2));
  EXPECT_EQ(nn::load({{"w", weight}}, path_), kMetadata);
  EXPECT_THAT(to_vector<float>(weight), ElementsAre(3, 4));
}

TEST_F(Files, AMismatchedOrDamagedFileIsNamedAndLoadsNothing) {
  const nn::Parameters model = {{"w", zeros(2)}, {"b", zeros(1)}};
  EXPECT_THAT(refusal<nn::ParameterError>([&] { nn::load(model, path_); }),
              Says("load: the parameters do not match", path_.string(), "missing: b"));
  nn::save({{"w", ones(2)}, {"b", ones(1)}}, path_);
  fs::resize_file(path_, fs::file_size(path_) - 1);
  EXPECT_THAT(refusal<FileError>([&] { nn::load(model, path_); }),
              Says("load: a tensor lies past the end", path_.string(), "safetensors_test.cc"));
  EXPECT_THAT(to_vector<float>(model.at("w")), ElementsAre(0, 0));
}

TEST_F(Files, ASaveThatRunsOutOfRoomLeavesTheOldFileWhole) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight = {1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const std::string error = refusal<FileError>([&] { nn::save(large_, path_); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, Says("cannot write the file", "File too large"));
  expect_only_the_old_file();
}

TEST_F(Files, AProcessThatDiesWhileSavingLeavesTheOldFileWhole) {
  const auto die_halfway = [&] {
    const rlimit tight = {1000, 1000};
    setrlimit(RLIMIT_FSIZE, &tight);
    std::signal(SIGXFSZ, [](int) { std::_Exit(7); });
    nn::save(large_, path_);
  };
  EXPECT_EXIT(die_halfway(), ::testing::ExitedWithCode(7), "");
  EXPECT_EQ(contents_of(path_), encoded(old_));
}

TEST_F(Files, WhatTheFormatCannotHoldLeavesTheOldFileWhole) {
  EXPECT_THAT(refusal<ValueError>([&] { nn::save({{"__metadata__", ones(1)}}, path_); }),
              Says("reserves"));
  EXPECT_THAT(refusal<ValueError>([&] { nn::save(old_, path_, {{"by", "Ren\xe9"}}); }),
              Says("UTF-8", "Ren\\xe9"));
  expect_only_the_old_file();
}

TEST_F(Files, SaveKeepsPermissionsAndWritesThroughLinks) {
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(path_, mode);
  for (const char* target : {"model.safetensors", "not-there-yet"}) {
    fs::create_symlink(target, folder_ / "link");
    nn::save(large_, folder_ / "link");
    EXPECT_TRUE(fs::is_symlink(folder_ / "link"));
    EXPECT_EQ(contents_of(folder_ / target), encoded(large_));
    fs::remove(folder_ / "link");
  }
  EXPECT_EQ(fs::status(path_).permissions(), mode);
}

TEST_F(Files, PathsThatAreNoRegularFileAreRefusedAndLeftAlone) {
  const fs::path pipe = folder_ / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  fs::create_symlink("loop", folder_ / "loop");
  const std::pair<fs::path, const char*> cases[] = {{folder_ / "no" / "such", "No such file"},
                                                    {"", "No such file"},
                                                    {folder_, "it is a folder"},
                                                    {pipe, "not a regular file"},
                                                    {folder_ / "loop", "symbolic links"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(refusal<FileError>([&] { nn::save(old_, bad.first); }), Says("save:", bad.second));
    EXPECT_THAT(refusal<FileError>([&] { nn::load(old_, bad.first); }), Says("load:", bad.second));
  }
  EXPECT_TRUE(fs::is_fifo(pipe));
}

}  // namespace
}  // namespace strain
