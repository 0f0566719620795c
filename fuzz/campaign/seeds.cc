#include "fuzz/campaign/seeds.h"

#include <algorithm>

#include "fuzz/ops/check.h"
#include "fuzz/program/parser.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

bool is_seed(const fs::path& file) {
  return !is_named_by_hash(file) || fs::file_size(file) > kLongestFuzzed;
}

}  // namespace

Inputs seeds_in(const fs::path& corpus) {
  Inputs inputs = inputs_in_corpus(corpus);
  std::erase_if(inputs.files, std::not_fn(is_seed));
  return inputs;
}

void check_programs_in(const fs::path& corpus) {
  read_checked(inputs_in_corpus(corpus).files, [](const std::string& file, std::string_view text) {
    // A worker asks no more of its own inputs, and the whole check would take much longer.
    if (is_seed(file)) {
      load_program(text);
    } else {
      std::ranges::for_each(parse_program(text), check_signature);
    }
  });
}

}  // namespace strain::fuzz
