// Checked calls a second of a small kernel.

#include <fmt/core.h>

#include "tests/kernels/rms_norm.h"

int main() {
  using namespace strain::check;
  const Report report = run(testing::rms_norm, testing::kRmsNorm, {.folder = ""});
  fmt::print("{}\nfrom C++: {:.0f} checked calls a second\n", report.text,
             static_cast<double>(report.calls) / report.seconds);
}
