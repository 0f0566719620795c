#pragma once

// The engines that run in the user's Python interpreter.

#include <array>
#include <map>

#include "fuzz/process/catalog.h"

namespace strain::fuzz {

inline constexpr std::array<std::string_view, 5> kPythonEngines = {"inductor", "jax", "numpy",
                                                                   "onnxruntime", "torch"};

/// Whether `--engine` names one of those, with or without a version, or a Python file.
bool is_python_engine(std::string_view engine);

/// For such a choice. Its `path` is the interpreter: that of `--python`, or else the one that the
/// wheel is installed in, or that ci/engines has installed, or `python3`. Throws
/// std::runtime_error, with the way to get one, if there is none.
Fuzzer python_fuzzer(const Choice& choice);

/// The files, by their extensions, that a reproducer saves beside itself when it runs: a model,
/// say. Only one that mentions `__file__` is run. Throws std::runtime_error if that saves nothing.
std::map<std::string, std::string> files_saved_by(const std::string& reproducer,
                                                  const Fuzzer& fuzzer);

/// The folder of the package `strain` that belongs to this command.
std::filesystem::path python_package();

/// The words that start its worker, up to the flags.
std::vector<std::string> python_command(const Fuzzer& fuzzer);

}  // namespace strain::fuzz
