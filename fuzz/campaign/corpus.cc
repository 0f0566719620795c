#include "fuzz/campaign/corpus.h"

#include <fmt/core.h>

#include "fuzz/campaign/seeds.h"
#include "fuzz/model/random.h"
#include "fuzz/program/file.h"

namespace strain::fuzz {
namespace {

/// Forty digits, as libFuzzer's names have. A file with any other name is a user's seed.
std::string name_for(std::string_view input) {
  Random digits(std::hash<std::string_view>()(input));
  return fmt::format("{:016x}{:016x}{:08x}", digits.bits(), digits.bits(), input.size());
}

}  // namespace

Corpus::Corpus(SharedCorpus& shared, const Folder& folder) : shared_(shared), folder_(folder) {
  std::multimap<std::uintmax_t, std::string> by_size;
  for (std::string& file : inputs_in_corpus(folder.corpus()).files)
    by_size.emplace(std::filesystem::file_size(file), std::move(file));
  for (const auto& [size, file] : by_size) {
    if (!is_full_) is_full_ = !shared.add(read_input(file).substr(0, kLongestFuzzed));
  }
  shared.stored.set(shared.count.get());
}

void Corpus::add(std::string_view input) {
  const std::scoped_lock lock(mutex_);
  if (shared_.add(input)) return folder_.add_to_corpus(name_for(input), input);
  is_full_ = true;
}

}  // namespace strain::fuzz
