// The entry points of `library-host`, the fuzz target that loads an engine from `--library=PATH`.

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "fuzz/foreign/adapter.h"

namespace strain::fuzz {
namespace {

constexpr std::string_view kFlag = "--library=";

std::optional<Table> loaded;

Table open_library(const std::filesystem::path& path) {
  // The loader looks for what a library needs beside the name that it is given, which may be a
  // link. An engine that embeds an interpreter must share that one's symbols with its modules.
  void* const library = dlopen(std::filesystem::canonical(path).c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) throw std::runtime_error(fmt::format("cannot load {}", dlerror()));
  auto* const entry = reinterpret_cast<decltype(&strain_adapter)>(dlsym(library, "strain_adapter"));
  if (entry == nullptr) {
    throw std::runtime_error(
        fmt::format("{} does not export strain_adapter, which <strain/fuzz/c_adapter.h> declares",
                    path.string()));
  }
  return Table(entry());
}

}  // namespace

Loaded load_engine(const std::vector<std::string>& arguments) {
  const auto flag = std::ranges::find_if(
      arguments, [](const std::string& argument) { return argument.starts_with(kFlag); });
  if (flag == arguments.end())
    throw std::runtime_error("give the engine's shared library with --library=PATH");
  return loaded.emplace(open_library(flag->substr(kFlag.size()))).load_engine();
}

std::unique_ptr<Adapter> make_adapter() { return make_foreign_adapter(loaded.value()); }

}  // namespace strain::fuzz
