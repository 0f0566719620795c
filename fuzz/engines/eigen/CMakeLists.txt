strain_find_versions(versions eigen eigen3/unsupported/Eigen/CXX11/Tensor)
if(NOT versions)
  return()
endif()

# These checks of UBSan stand at nearly every step of an expression template, and so take most of
# the compiler's time. ASan and the guard pages see the faults that they would.
set(options -UNDEBUG -fno-sanitize=null,alignment,object-size,pointer-overflow,vptr,function
            -fno-sanitize-address-use-after-scope)

# Without AVX, Eigen has no packets of f16, bf16 or i64.
include(CheckCXXSourceRuns)
check_cxx_source_runs([[
  int main() {
    return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  }]] STRAIN_CPU_HAS_AVX2)
if(STRAIN_CPU_HAS_AVX2)
  list(APPEND options -mavx2 -mfma -mf16c)
endif()

# Optimising these two would take as long as all the rest.
set_source_files_properties(products.cc reductions.cc PROPERTIES COMPILE_OPTIONS -O0)

foreach(version IN LISTS versions)
  strain_add_outside(eigen@${version} HEADER_ONLY INCLUDES include/eigen3 OPTIONS ${options}
                     SOURCES binary.cc eigen.cc moves.cc ops.cc products.cc reductions.cc runner.cc unary.cc
                     PLAIN statement.cc variables.cc writer.cc)
endforeach()
