#pragma once

#include <filesystem>

namespace strain::fuzz {

/// The temporary folder of the workers that run Python, where compilers keep their caches. It is
/// $STRAIN_SCRATCH if that is set. Otherwise it is made at the first call, and is removed when this
/// process ends, or by the next one if this is killed.
const std::filesystem::path& scratch_folder();

}  // namespace strain::fuzz
