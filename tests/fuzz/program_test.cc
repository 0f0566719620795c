#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "fuzz/model/fill.h"
#include "fuzz/ops/check.h"
#include "fuzz/ops/memory_need.h"
#include "fuzz/ops/reference.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/dtype.h"
#include "fuzz/program/file.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

constexpr std::string_view kExample = R"(strain 1
x = tensor dtype=f32 shape=[2,3] values=[1,2,3,4,5,6] requires_grad=true
w = tensor dtype=f32 shape=[3,65] strides=[1,4] offset=1 fill=ints seed=7
o = tensor dtype=f32 shape=[2,65] value=nan
y = matmul x w
top, index = topk y k=2 dim=1
s = sum top dim=[0,1]
backward s
g = grad x
matmul g w out=o
add_ o o
drop w
)";

Scalar any_scalar(Random& random) {
  const auto real = std::bit_cast<double>(random.bits());
  return random.pick<Scalar>(
      {random.percent(50), static_cast<std::int64_t>(random.bits()), random.between(-9, 9),
       INT64_MIN, std::isnan(real) ? 0.1 : real, static_cast<double>(random.between(-9, 9)),
       random.pick({-0.0, HUGE_VAL, -HUGE_VAL, std::nan(""), 0x1p-1074, 1e22})});
}

Instruction any_instruction(Random& random) {
  const auto name = [&] {
    return random.pick<std::string>({"x", "Y_2", "_", "out", "nan", "strain"});
  };
  Instruction instruction{.op = random.pick<std::string>({"add", "fill_", "tensor"})};
  while (random.percent(50)) instruction.results.push_back(name());
  while (random.percent(50)) instruction.operands.push_back(name());
  while (random.percent(70)) {
    List list;
    while (random.percent(70)) list.push_back(any_scalar(random));
    instruction.attributes.push_back(
        {random.pick<std::string>({"dim", "k2"}),
         random.pick<Value>({value_of(any_scalar(random)), list, "floor"})});
  }
  if (random.percent(30)) instruction.out = name();
  if (random.percent(30)) instruction.comment = "a # comment = [1";
  return instruction;
}

/// Every field of a program, with each number's type and bits. It does not use the printer.
std::string fields_of(const Program& program) {
  std::string text;
  const auto add = [&]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, double>) {
      text += std::isnan(value)
                  ? "nan "
                  : "real" + std::to_string(std::bit_cast<std::uint64_t>(value)) + " ";
    } else if constexpr (std::is_same_v<T, std::string>) {
      text += "word:" + value + " ";
    } else if constexpr (std::is_integral_v<T>) {
      text += std::to_string(sizeof value) + ":" + std::to_string(value) + " ";
    }
  };
  for (const Instruction& line : program) {
    text += joined(line.results, ",") + "|" + line.op + "|" + joined(line.operands, ",") + "|" +
            line.out + "|" + line.comment;
    for (const Attribute& attribute : line.attributes) {
      text += "|" + attribute.key + "=" + std::to_string(attribute.value.index()) + " ";
      std::visit(add, attribute.value);
      if (const auto* list = std::get_if<List>(&attribute.value)) {
        for (const Scalar& item : *list) std::visit(add, item);
      }
    }
    text += "\n";
  }
  return text;
}

std::string error_in(const std::string& text) {
  try {
    load_program(text);
  } catch (const ProgramError& error) {
    return error.in_file("p");
  }
  return "no error";
}

std::string with(char old, std::string_view replacement) {
  return joined(split(kExample, old), replacement);
}

TEST(Program, PrintsAsItWasWritten) { EXPECT_EQ(print_program(load_program(kExample)), kExample); }

TEST(Program, ComesBackFromItsTextBitForBit) {
  Random random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    Program program;
    while (random.percent(75)) program.push_back(any_instruction(random));
    const std::string text = print_program(program);
    ASSERT_EQ(fields_of(parse_program(text)), fields_of(program)) << text;
  }
}

TEST(Program, ReadsEveryWayToWriteANumber) {
  EXPECT_EQ(
      print_program(parse_program("strain 1\nf a=[1e-3, 0x1p120,-0.0, +2, .5,-INF,NaN,True,]")),
      "strain 1\nf a=[0.001,1.329227995784916e+36,-0.0,2,0.5,-inf,nan,true]\n");
}

TEST(Program, ReadsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : with('\n', "\r\n")) utf16 += std::string{c, '\0'};
  const std::string plain(kExample);
  for (const std::string& text :
       {with('\n', "\r\n"), with('\n', "\r"), "\xEF\xBB\xBF" + plain, with(' ', "\t"),
        with('\n', "  \n\n# A note.\n\t"), with('=', " = "), with(',', ", "), with(' ', "\xC2\xA0"),
        with('a', "A"), with('f', "F"), "\n# Title\n" + plain, std::string(trimmed(plain)),
        utf16}) {
    EXPECT_EQ(print_program(load_program(text)), kExample) << text;
  }
}

TEST(Program, ErrorsGiveTheLineTheColumnAndTheCause) {
  EXPECT_EQ(error_in(""), "p:1:1: the file is empty; a program starts with 'strain 1'");
  EXPECT_EQ(error_in("x = neg y"), "p:1:1: a program starts with the line 'strain 1'");
  EXPECT_EQ(error_in("strain 2"), "p:1:8: this Strain reads format 1, and the file says '2'");
  const std::initializer_list<std::pair<std::string, std::string>> cases = {
      {"y = ngate x", "5: unknown op 'ngate'"},
      {"y = softmx x dim=0", "5: unknown op 'softmx'; did you mean 'softmax'?"},
      {"y = neg z", "9: no earlier line makes 'z'"},
      {"y = neg x x", "5: neg takes 1 operand, and has 2"},
      {"y, z = neg x", "4: neg gives 1 result, and the line names 2"},
      {"y = sum x dims=0", "11: sum has no attribute 'dims'; did you mean 'dim'?"},
      {"y = sum x dim=0 dim=0", "17: 'dim' is given twice"},
      {"y = sum x dim=0.5", "11: dim= takes an integer or a list of integers"},
      {"y = sum x dim=[0", "17: expected ',' or ']', and found the end of the line"},
      {"y = sum x dim=1x", "15: '1x' is not a number"},
      {"y = sum x dim=9223372036854775808", "15: 9223372036854775808 does not fit in 64 bits"},
      {"y = neg x\xC3\xA9", "10: a name is made of ASCII letters, digits and underscores"},
      {"y = topk x", "5: topk needs k="},
      {"y = clone x out=x", "13: clone takes no out="},
      {"y = neg \x01", "9: expected an operand or key=value, and found the byte 0x01"},
      {"y = tensor shape=[2] values=[1]",
       "5: the number of values is not the number of elements in the shape"},
      {"y = tensor dtype=u8 shape=[] value=256", "5: a value does not fit the dtype"}};
  for (const auto& [line, error] : cases) {
    EXPECT_EQ(error_in("strain 1\n\nx = tensor shape=[2] value=1\n" + line), "p:4:" + error);
  }
  EXPECT_EQ(error_in(std::string(kExample) + "neg w"), "p:13:5: 'w' was dropped");
}

TEST(Program, IsRefusedPastEachLimit) {
  const std::string start = "strain 1\nx = tensor shape=[1] value=1\n";
  const auto repeated = [](std::string_view text, std::int64_t times) {
    return joined(std::vector(times, text), "");
  };
  EXPECT_EQ(error_in(start + repeated("neg x\n", kMaxInstructions - 1)), "no error");
  EXPECT_EQ(error_in(start + repeated("neg x\n", kMaxInstructions)),
            "p:10002:1: the program is over the limit of 10000 instructions");
  EXPECT_EQ(error_in(start + "view x shape=[" + repeated("1,", kMaxRank) + "]"), "no error");
  EXPECT_EQ(error_in(start + "view x shape=[" + repeated("1,", kMaxRank + 1) + "]"),
            "p:3:1: rank 17 is over the limit of 16");
  for (const std::string line :
       {"tensor shape=[4294967296,4294967296] value=0",
        "tensor shape=[2] strides=[16777216] value=0", "expand x shape=[16777217]"}) {
    EXPECT_EQ(error_in(start + line), "p:3:1: the tensor is over the limit of 16777216 elements")
        << line;
  }
  EXPECT_EQ(error_in(start + "y = tensor shape=[700,700] value=1\nmm y y"),
            "p:4:1: the program is over the limit of 268435456 element steps");
  EXPECT_EQ(error_in(start + std::string(kMaxFileBytes, '#')),
            "p:1:1: the file is over the limit of 16 MiB");

  const std::string graph =
      "strain 1\nw = tensor shape=[100000] value=1 requires_grad=true\ny = neg w\ns = sum y\n";
  EXPECT_EQ(error_in(graph + repeated("backward s retain_graph=true\n", 1000)),
            "p:899:1: the backward lines are over the limit of 268435456 element steps");
  // Each of these runs through its own two lines alone.
  EXPECT_EQ(error_in("strain 1\nw = tensor shape=[100] value=1 requires_grad=true\n" +
                     repeated("y = neg w\ns = sum y\nbackward s\n", 3000)),
            "no error");
}

TEST(Program, NeedsMemoryForWhatItHoldsAtOnce) {
  const auto need_of = [](std::string_view start, std::size_t lines) {
    MemoryNeed need{EngineInfo()};
    load_program("strain 1\nx = tensor shape=[100000] value=1" + std::string(start) +
                     joined(std::vector<std::string_view>(lines, "\nx = neg x"), ""),
                 &need);
    return need.bytes();
  };
  EXPECT_EQ(need_of("", 100), need_of("", 2));
  // The tape keeps every line.
  EXPECT_GT(need_of(" requires_grad=true", 100), 5 * need_of(" requires_grad=true", 10));
}

TEST(Manual, ShowsAProgramThatLoads) {
  EXPECT_NE(read_input(SOURCE "/docs/programs.md").find(kExample), std::string::npos);
}

TEST(OpReference, GivesEachOpOneRowWithItsSignature) {
  std::vector<std::string> names;
  for (const Op& op : op_table()) names.push_back(op.spelling());
  const std::string reference = op_reference(names);
  const std::vector<std::string_view> rows = split(reference, '\n');
  for (const Op& op : op_table()) {
    const auto is_its_row = [&](std::string_view row) {
      return row.starts_with('|') && row.find("`" + op.spelling() + "`") < row.find('|', 1);
    };
    EXPECT_EQ(std::ranges::count_if(rows, is_its_row),
              op.role == Role::compute && op.derives.empty() ? 1 : 0)
        << op.name;
  }
  for (const std::string_view row :
       {"| `cat` `stack` | 1 to 64 | `dim=0` | `out` | any | |",
        "| `sub` | 2, or 1 and `other` | `alpha=1` | `_` `out` | numbers | |",
        "| `gelu` | 1 | `approximate=none` (none, tanh) | `_` `out` | floats | |",
        "| `masked_fill` | 2 | **`value`** | `_` | any | The mask comes second |"}) {
    EXPECT_EQ(std::ranges::count(rows, row), 1) << row << "\n" << reference;
  }
}

std::string digests_of(std::span<const std::string_view> fills, std::span<const DType> dtypes,
                       const Shape& shape) {
  std::string digests;
  for (const std::string_view name : fills) {
    std::string values;
    for (const DType dtype : dtypes) {
      Random random(7);
      for (int index = 0; index < 500; ++index) {
        const auto value = fill_named(name)(random, dtype, {shape, index});
        values += print_real(value, dtype) + " ";
      }
    }
    digests += std::string(name) + "=" + std::to_string(Random::hash(values) >> 32) + " ";
  }
  return digests;
}

// Stored programs rely on these. A new kind of data needs a new name.
TEST(Fill, GivesTheSameDataInEveryRelease) {
  EXPECT_EQ(Random(0).bits(), 0xE220A8397B1DCDAFU);
  EXPECT_EQ(Random::hash(digests_of(fill_names(), kDTypes, {5, 10, 10})), 3898792988828881880U);
  EXPECT_EQ(digests_of(std::span(fill_names()).first(12), std::span(kDTypes).first(8), {500}),
            "ints=3873309767 arange=1853750747 uniform=4188490327 normal=2478013068 "
            "positive=935328909 nonzero=2944784005 wide=13106187 special=3299855761 "
            "clustered=466262367 edges=2486079227 spikes=2235976584 decimals=3177232142 ");
}

}  // namespace
}  // namespace strain::fuzz
