// The ops `jvp_*` and `hvp_*`, on an engine that has them for three ops.

#include "fuzz/program/derivative.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

/// Each of its derivatives is `scale` times the true one.
class Differentiating final : public Tampered {
 public:
  explicit Differentiating(double scale = 1) : scale_(scale) {}

  bool supports(std::string_view op, Form form) const override {
    return Tampered::supports(primal_op(op), form);
  }

  Handles apply(const Call& call) override {
    if (order_of(call.op) == 0) return Tampered::apply(call);
    const auto at = [&](std::size_t k) { return call.operand<Native>(k); };
    if (call.op == "jvp_sin") return {cos(at(0)) * at(1) * scale_};
    if (call.op == "jvp_abs") return {sign(at(0)) * at(1) * scale_};
    if (call.op == "hvp_mul") return {at(2) * at(3) * scale_};
    if (call.op == "hvp_abs") return {at(0) * 0.0};
    if (call.arguments.integer("wrt") == 1) return {cos(at(0)) * at(2) * scale_};
    return {sin(at(0)) * at(1) * at(2) * -scale_};
  }

 private:
  double scale_;
};

std::string on(double scale, const std::string& dtype, const std::string& line,
               const std::string& x = "fill=uniform",
               const std::string& c = "fill=nonzero seed=1") {
  Differentiating adapter(scale);
  const std::string head = " = tensor dtype=" + dtype + " shape=[2,3] ";
  return outcomes_on(adapter, program_of("x" + head + x + "\nc" + head + c + "\nv" + head +
                                         "fill=nonzero seed=2\ny = " + line));
}

TEST(Derivatives, PassWhenRightAndFailWhenALittleOff) {
  for (const char* dtype : {"f32", "f64"}) {
    for (const std::string line :
         {"jvp_sin x v", "hvp_sin x c v", "hvp_sin x c v wrt=1", "hvp_mul x c c v wrt=1"}) {
      EXPECT_EQ(on(1, dtype, line), "pppp") << line << " in " << dtype;
      EXPECT_THAT(on(1.05, dtype, line), testing::StartsWith(line.substr(0, 7) + ": "));
    }
  }
  EXPECT_THAT(on(1.0001, "f32", "jvp_sin x v"), testing::HasSubstr("value"));
  EXPECT_THAT(on(1.0001, "f64", "hvp_sin x c v"), testing::HasSubstr("value"));
}

TEST(Derivatives, TakeAnySlopeAtAKinkAndLeaveItsCurvatureOpen) {
  EXPECT_EQ(on(1, "f32", "jvp_abs x v", "value=0"), "pppp");
  EXPECT_EQ(on(1, "f32", "hvp_abs x c v", "value=1e-4"), "pppU");
  EXPECT_EQ(on(1, "f32", "hvp_abs x c v", "value=1"), "pppp");
}

TEST(Derivatives, SeeAKinkAndAFaultUnderATinyCotangent) {
  EXPECT_EQ(on(1, "f64", "hvp_abs x c v", "value=1e-12", "value=1e-16"), "pppU");
  EXPECT_EQ(on(1, "f64", "hvp_sin x c v", "fill=uniform", "value=1e-16"), "pppp");
  EXPECT_THAT(on(1.05, "f64", "hvp_sin x c v", "fill=uniform", "value=1e-16"),
              testing::StartsWith("hvp_sin: "));
}

TEST(Derivatives, AreOnlyTakenOfValidLinesWithModerateValues) {
  EXPECT_EQ(on(2, "f32", "hvp_sin x c v", "value=1e30"), "pppU");
  EXPECT_EQ(on(2, "f32", "jvp_sin x v along=1"), "pppS");
  EXPECT_EQ(on(2, "f32", "hvp_sin x c v wrt=-1"), "pppS");
  EXPECT_EQ(on(2, "f32", "jvp_sin x v", "value=1 requires_grad=true"), "pppS");
  EXPECT_EQ(on(2, "f16", "jvp_sin x v"), "pppS");
}

}  // namespace
}  // namespace strain::fuzz
