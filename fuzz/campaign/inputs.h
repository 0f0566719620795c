#pragma once

// Which of the files in a folder are inputs.

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace strain::fuzz {

struct Inputs {
  std::vector<std::string> files;
  /// What lies in the folders and is no input, for the user to be told of.
  std::vector<std::string> others;
};

/// Whether libFuzzer or a campaign has named the file, after a hash of it.
bool is_named_by_hash(const std::filesystem::path& file);

/// Each file as it is given, and for a folder the inputs under it. Those are the `.strain` and
/// `.also` files, those that libFuzzer named, and any that starts as a program does. So is every
/// file without an extension in a `corpus` folder, or where there is no other input.
///
/// A campaign's folder stands for its findings and for what waits for triage. A finding's program
/// is listed even if it is missing. Throws std::runtime_error for a folder without inputs.
Inputs inputs_under(const std::vector<std::string>& paths);

/// The same for a campaign's `corpus` folder, which may be empty.
Inputs inputs_in_corpus(const std::filesystem::path& corpus);

/// Reads every file, and gives each to `check`, which may throw ProgramError. Then throws one
/// std::runtime_error that names all that are bad.
void read_checked(const std::vector<std::string>& files,
                  const std::function<void(const std::string& file, std::string text)>& check);

/// The first few, with commas between them.
std::string some_of(const std::vector<std::string>& files);

/// "2 files are no inputs, and were not run: a, b". Empty if there is none.
std::string describe_others(const Inputs& inputs);

}  // namespace strain::fuzz
