find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(dlpack REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json 3 REQUIRED)

# The CUDA driver takes only declarations from the toolkit, and loads the runtime when first used.
option(STRAIN_CUDA "Build the CUDA driver if the toolkit is found" ON)
if(STRAIN_CUDA)
  find_package(CUDAToolkit QUIET)
endif()
if(STRAIN_CUDA AND CUDAToolkit_FOUND)
  message(STATUS "Strain: building the CUDA driver with toolkit ${CUDAToolkit_VERSION}")
  set(STRAIN_CUDA_INCLUDE_DIRS "${CUDAToolkit_INCLUDE_DIRS}" CACHE INTERNAL "")
  set(STRAIN_CUDA_LIBRARY_DIR "${CUDAToolkit_LIBRARY_DIR}" CACHE INTERNAL "")
else()
  message(STATUS "Strain: building without the CUDA driver")
  unset(STRAIN_CUDA_INCLUDE_DIRS CACHE)
  unset(STRAIN_CUDA_LIBRARY_DIR CACHE)
endif()

# Builds the engine whose sources are under `root` as the static library `target`.
function(strain_add_engine target root)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/*.cc)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${root}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${root}/src)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # These let loops be vectorised, and change no result but by fusing a product into a sum. No
  # vector crosses a real call, and a loop that a sanitizer has filled with checks stays scalar.
  target_compile_options(${target} PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math -Wno-psabi
                         $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  # A project with no build type would get kernels that are not optimised. Its own -O still wins.
  if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
    target_compile_options(${target} BEFORE PRIVATE $<$<CONFIG:>:-O3>)
  endif()
  target_link_libraries(${target}
    PUBLIC Threads::Threads
    PRIVATE fmt::fmt ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:dlpack::dlpack> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
            $<BUILD_INTERFACE:Eigen3::Eigen>)
  set_source_files_properties(${root}/src/kernels/factors.cc PROPERTIES COMPILE_OPTIONS -fno-threadsafe-statics)
  if(STRAIN_CUDA_INCLUDE_DIRS)
    list(TRANSFORM STRAIN_CUDA_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda_includes)
    set_source_files_properties(${root}/src/memory/cuda_driver.cc PROPERTIES
      COMPILE_OPTIONS "${cuda_includes}"
      COMPILE_DEFINITIONS "STRAIN_CUDA_LIBRARY_DIR=\"${STRAIN_CUDA_LIBRARY_DIR}\"")
  endif()
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

strain_add_engine(strain_engine ${CMAKE_CURRENT_SOURCE_DIR})
add_library(strain::engine ALIAS strain_engine)
set_target_properties(strain_engine PROPERTIES EXPORT_NAME engine)

foreach(sanitizer IN LISTS STRAIN_SANITIZERS)
  strain_add_engine(strain_engine_${sanitizer} ${CMAKE_CURRENT_SOURCE_DIR})
  strain_sanitize(strain_engine_${sanitizer} ${sanitizer})
  strain_cover(strain_engine_${sanitizer})
endforeach()

if(STRAIN_INSTALL)
  include(install.cmake)
endif()
