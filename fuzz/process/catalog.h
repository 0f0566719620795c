#pragma once

// The fuzz targets that are built, and which of them a command line means.

#include <filesystem>
#include <string>
#include <vector>

#include "fuzz/finding/messages.h"

namespace strain::fuzz {

/// Whether its name is that of a shared library. An engine in one has the C interface, and runs in
/// the fuzz target `library-host`.
bool is_library(const std::filesystem::path& path);

/// "libtorch" for "libtorch@1.13".
inline std::string_view without_version(std::string_view engine) {
  return engine.substr(0, engine.find('@'));
}

/// One libFuzzer executable, an engine's shared library, or the interpreter of an engine in Python.
struct Fuzzer {
  std::filesystem::path path;
  std::string target;
  /// As `--engine` takes it: "native", "libtorch@1.13", or a path.
  std::string engine;
  std::string sanitizer;
  /// For the engine, as both the command and the executable take them: "--cpu=avx2".
  std::vector<std::string> flags = {};

  /// What starts its worker, the flags and then `arguments`.
  std::vector<std::string> command(const std::vector<std::string>& arguments) const;
};

/// What a command line asks for. An empty sanitizer stands for the first that is built, of address,
/// none and thread.
struct Choice {
  std::string engine = "native";
  std::string target = "programs";
  std::string sanitizer = {};
  /// Empty for the engine's own choice.
  std::string cpu = {};
  std::string device = {};
  /// The interpreter, for an engine in Python.
  std::string python = {};
  bool explores = false;
};

/// An engine that has an adapter, but is built only where it is installed.
struct OptionalEngine {
  std::string_view name;
  std::string how_to_get() const;
};

/// The optional engines of which `fuzzers` has no version.
std::vector<OptionalEngine> missing_engines(const std::vector<Fuzzer>& fuzzers);

/// The folder of the running command's fuzz targets.
std::filesystem::path own_target_folder();

/// The executables in `folder` that are named <target>-<engine>-<sanitizer>. Of one engine, the
/// newest version comes first, and of one version, the sanitizer that is preferred.
std::vector<Fuzzer> list_fuzzers(const std::filesystem::path& folder);

/// Throws std::runtime_error, saying what there is, if none fits. An engine with a slash in its
/// name is the path of a fuzz target, or of a library.
Fuzzer choose(const std::vector<Fuzzer>& fuzzers, const Choice& choice);

/// Starts the worker with `arguments`, and asks what it is. Throws std::runtime_error with what
/// it printed if it gives no answer.
TargetInfo describe(const Fuzzer& fuzzer, const std::vector<std::string>& arguments = {});

/// "libtorch 1.13.0", or "native 0.1.0 under ASan".
std::string label_of(const TargetInfo& info);

}  // namespace strain::fuzz
