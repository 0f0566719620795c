set(is_header_only TRUE)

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
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/products.cc ${CMAKE_CURRENT_LIST_DIR}/reductions.cc
                            PROPERTIES COMPILE_OPTIONS -O0)
