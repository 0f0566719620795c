// Tensors that the safetensors format allows and the engine cannot hold.

#include <gtest/gtest.h>

#include "strain/strain.h"
#include "tests/nn/safetensors_bytes.h"

namespace strain {
namespace {

using ::testing::ElementsAre;

/// "model.w" holds 1.5, and "q" has the dtype, the shape and the bytes that are given.
std::string mixed_file(const std::string& dtype, const std::string& shape,
                       const std::string& bytes) {
  const std::string offsets = "[4," + std::to_string(4 + bytes.size()) + "]";
  return file_of("{" + entry("q", shape, offsets, '"' + dtype + '"') + "," +
                 entry("model.w", "[1]", "[0,4]") + "}") +
         std::string("\0\0\xc0\x3f", 4) + bytes;
}

std::string bytes_of(const Tensor& tensor) {
  const std::vector<std::byte>& bytes = tensor.opaque()->bytes;
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

TEST(OpaqueTensors, OfEveryDTypeLeaveTheRestOfTheFileUsableAndAreSavedAsTheyWere) {
  const std::pair<std::string, std::size_t> bits[] = {
      {"I16", 16},    {"U16", 16},    {"U32", 32},    {"U64", 64},        {"C64", 64},
      {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8},
      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F4", 4}};
  for (const auto& [dtype, size] : bits) {
    SCOPED_TRACE(dtype);
    const std::string bytes = std::string(size - 1, 'a') + 'z';
    const nn::Parameters read = parse(mixed_file(dtype, "[2,4]", bytes)).tensors;
    for (const nn::Parameters& tensors : {read, parse(encoded(read)).tensors}) {
      EXPECT_THAT(tensors.names(), ElementsAre("q", "model.w"));
      EXPECT_EQ(item<float>(tensors.at("model.w")), 1.5);
      EXPECT_EQ(describe(*tensors.find("q")), dtype + " [2,4], opaque");
      EXPECT_EQ(bytes_of(*tensors.find("q")), bytes);
    }
    EXPECT_THAT(problem_with(mixed_file(dtype, "[2,4]", bytes + "x")),
                Says("do not fit its shape"));
  }
  EXPECT_THAT(problem_with(mixed_file("F4", "[3]", "xy")),
              Says("do not fill whole bytes", "q, F4"));
}

TEST(OpaqueTensors, DoNotIncludeSignedBytes) {
  const nn::Parameters tensors =
      parse(encoded(parse(mixed_file("I8", "[2]", "a\xff")).tensors)).tensors;
  EXPECT_THAT(to_vector<std::int64_t>(tensors.at("q")), ElementsAre(97, -1));
}

TEST(OpaqueTensors, AreListedAndRefuseEveryUseByName) {
  const nn::Parameters tensors = parse(mixed_file("I16", "[1]", "ab")).tensors;
  EXPECT_EQ(to_string(tensors), "q        I16 [1], opaque\nmodel.w  f32 [1]\n");
  EXPECT_EQ(tensors.at("model.w").opaque(), nullptr);
  const auto says = Says("cannot hold a tensor of this dtype", "q, I16 [1]");
  const Tensor q = tensors.begin()->tensor;
  EXPECT_THAT(refusal<DTypeError>([&] { tensors.at("q"); }), says);
  EXPECT_THAT(refusal<DTypeError>([&] { q.shape(); }), says);
  EXPECT_THAT(refusal<DTypeError>([&] { to_vector<float>(q); }), says);
  EXPECT_THAT(refusal<DTypeError>([&] { fill_(q, 0); }), says);
  EXPECT_THAT(refusal<DTypeError>([&] { exp(q); }), Says("exp: ", "opaque_test.cc", "q, I16 [1]"));
}

TEST(OpaqueTensors, AreNotAssignedAndDoNotStopThePartOfAFileThatIs) {
  const nn::Parameters tensors = parse(mixed_file("F8_E4M3", "[2]", "ab")).tensors;
  const Tensor w = zeros(1);
  EXPECT_THAT(
      refusal<nn::ParameterError>([&] { nn::assign({{"model.w", w}, {"q", zeros(2)}}, tensors); }),
      Says("q, f32 [2], was given F8_E4M3 [2]", "the engine cannot hold"));
  EXPECT_THAT(refusal<nn::ParameterError>([&] { nn::assign({{"model.w", w}}, tensors); }),
              Says("extra", "q, F8_E4M3 [2]"));
  EXPECT_EQ(item<float>(w), 0);
  nn::assign({{"w", w}}, tensors.under("model"));
  EXPECT_EQ(item<float>(w), 1.5);
}

TEST(OpaqueTensors, IncludeThoseWhoseShapeTheEngineCannotHold) {
  std::string ones = "[1";
  for (int dim = 1; dim < 64; ++dim) ones += ",1";
  EXPECT_EQ(parse(mixed_file("U8", ones + "]", "a")).tensors.at("q").dim(), 64);
  for (const std::string& file :
       {mixed_file("U8", ones + ",1]", "a"), mixed_file("F32", "[0,4611686018427387904,4]", ""),
        mixed_file("U8", "[18446744073709551615,0]", "")}) {
    const nn::Parameters read = parse(file).tensors;
    EXPECT_THAT(refusal<ShapeError>([&] { read.at("q"); }),
                Says("cannot hold a tensor of this shape"));
    const nn::Parameters again = parse(encoded(read)).tensors;
    EXPECT_EQ(again.find("q")->opaque()->shape, read.find("q")->opaque()->shape);
  }
}

TEST(OpaqueTensors, ThatWouldBreakTheFormatAreNotSaved) {
  const auto saved = [](const char* dtype, std::size_t bytes) {
    const Tensor made(OpaqueTensor{"q", dtype, {2}, std::vector<std::byte>(bytes)});
    return refusal<ValueError>([&] { parse(encoded({{"q", made}})); });
  };
  EXPECT_EQ(saved("I16", 4), "no error");
  EXPECT_THAT(saved("I16", 3), Says("does not fit its bytes", "q, I16 [2]"));
  EXPECT_THAT(saved("I17", 4), Says("not the format's"));
}

}  // namespace
}  // namespace strain
