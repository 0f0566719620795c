find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(CLI11 2 REQUIRED)

# The build tree has the layout of an installed package, so the command finds its targets one way.
set(STRAIN_TARGET_DIR ${CMAKE_INSTALL_LIBEXECDIR}/strain)

# strain_add_library(<name> <folder or file>...): a static library of the harness.
function(strain_add_library name)
  list(TRANSFORM ARGN APPEND /*.cc REGEX "(^|/)[^./]*$")
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                            $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/fuzz/include>)
  target_link_libraries(${name}
                        PUBLIC fmt::fmt PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  target_compile_definitions(${name} PRIVATE STRAIN_VERSION="${PROJECT_VERSION}")
endfunction()

# strain_precompile(<target> [<header>...]): parsing these headers again for each file would take a
# third of the time before a new user's first campaign.
option(STRAIN_PRECOMPILE "Precompile the standard headers" ON)
function(strain_precompile target)
  if(NOT STRAIN_PRECOMPILE)
    return()
  endif()
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <cmath> <functional>
                            <map> <memory> <optional> <set> <span> <string> <variant> <vector>
                            <fmt/format.h> ${ARGN})
  target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endfunction()

# Fuzz targets link the harness with no sanitizer and no coverage, so that the time and the guidance
# go to the engine. The harness's own tests link it under ASan.
set(harness program model ops finding oracle generator reduce)
strain_add_library(strain_harness ${harness} worker/driver.cc worker/faults.cc worker/memory.cc
                   worker/undefined.cc worker/coverage)
strain_add_library(strain_harness_address ${harness} worker/memory.cc)
strain_sanitize(strain_harness_address address)
strain_precompile(strain_harness)
strain_precompile(strain_engine_address <atomic> <chrono> <mutex>)
strain_precompile(strain_harness_address)

strain_add_library(strain_worker worker/worker.cc)
add_library(strain_own_heap OBJECT worker/own_heap.cc)
target_include_directories(strain_own_heap PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(strain_own_heap PRIVATE -fsized-deallocation)
add_library(strain_fenced_heap OBJECT worker/fenced_heap.cc)
target_include_directories(strain_fenced_heap PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(strain_fenced_heap PRIVATE -fno-builtin)
strain_add_library(strain_programs worker/programs output/export)
file(GLOB export_sources CONFIGURE_DEPENDS output/export/*.cc)
set_source_files_properties(${export_sources} PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(strain_programs PUBLIC strain_harness)
strain_precompile(strain_programs)
# These are also linked into the library that Python loads.
set_target_properties(strain_harness strain_worker strain_programs PROPERTIES
                      POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)

# What an adapter outside this repository links. It sees none of the harness but its interface.
add_library(strain_adapter INTERFACE)
add_library(strain::adapter ALIAS strain_adapter)
target_include_directories(strain_adapter INTERFACE
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(strain_adapter INTERFACE cxx_std_17)
target_link_libraries(strain_adapter INTERFACE $<LINK_ONLY:strain_worker> $<LINK_ONLY:strain_programs>)
include(add_adapter.cmake)
if(STRAIN_INSTALL)
  set_target_properties(strain_adapter PROPERTIES EXPORT_NAME adapter)
  install(TARGETS strain_adapter strain_worker strain_programs strain_harness EXPORT StrainTargets)
  install(DIRECTORY include/ TYPE INCLUDE)
  install(DIRECTORY examples go DESTINATION ${CMAKE_INSTALL_DATADIR}/strain)
  # For strain_add_adapter(ENGINE): the adapters, and the headers of the harness that they use.
  set(sources ${CMAKE_INSTALL_DATADIR}/strain/adapters/fuzz)
  install(DIRECTORY engines DESTINATION ${sources} FILES_MATCHING
          PATTERN *.h PATTERN *.cc PATTERN adapter.cmake
          REGEX "engines/(native|inductor|jax|numpy|onnxruntime|torch)$" EXCLUDE)
  install(DIRECTORY finding model ops oracle output program DESTINATION ${sources} FILES_MATCHING
          PATTERN *.h PATTERN html EXCLUDE)
  install(FILES add_adapter.cmake ${PROJECT_SOURCE_DIR}/sanitizers/flags.cmake
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Strain)
endif()

# ci/fuzz chooses among these what to build.
file(WRITE ${PROJECT_BINARY_DIR}/fuzz-targets.txt "")

# strain_add_fuzzer(<name> SANITIZER address|thread|none [SOURCES ...] LIBRARIES ...
#                   [SHIPPED [LOCAL|ON_DEMAND]])
#
# A libFuzzer executable around whatever defines make_target(). For the `programs` target, that is
# the library strain_programs with an adapter. A SHIPPED one is named <target>-<engine>-<sanitizer>,
# and is put where the command looks. A LOCAL one is left out of the installed package, and an
# ON_DEMAND one also out of the default build.
function(strain_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHIPPED;LOCAL;ON_DEMAND" "SANITIZER" "SOURCES;LIBRARIES")
  string(MAKE_C_IDENTIFIER ${name} target)
  add_executable(${target} ${arg_SOURCES} $<TARGET_OBJECTS:strain_worker>)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} strain_harness)
  strain_link_fuzzer(${target})
  # TSan's operator new cannot be replaced, and a fuzzing service may bring any sanitizer.
  if("strain_programs" IN_LIST arg_LIBRARIES AND NOT arg_SANITIZER STREQUAL "thread"
     AND NOT STRAIN_FUZZING_ENGINE)
    target_link_libraries(${target} PRIVATE strain_own_heap)
    if(arg_SANITIZER STREQUAL "none")
      target_link_libraries(${target} PRIVATE strain_fenced_heap ${CMAKE_DL_LIBS})
    endif()
  endif()
  strain_sanitize(${target} ${arg_SANITIZER})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
  if(arg_SHIPPED)
    set_target_properties(${target} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${STRAIN_TARGET_DIR})
    file(APPEND ${PROJECT_BINARY_DIR}/fuzz-targets.txt "${name}\n")
    if(arg_ON_DEMAND)
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
      return()
    endif()
    add_dependencies(strain_tools ${target})
    if(STRAIN_INSTALL AND NOT arg_LOCAL)
      install(TARGETS ${target} DESTINATION ${STRAIN_TARGET_DIR})
    endif()
  endif()
endfunction()

strain_add_library(strain_campaign process output output/html campaign trace
                   ${PROJECT_SOURCE_DIR}/repro/explain ${PROJECT_SOURCE_DIR}/repro/runner
                   ${PROJECT_SOURCE_DIR}/sanitizers/run)
target_link_libraries(strain_campaign PUBLIC strain_harness Threads::Threads PRIVATE strain_explore)
cmake_path(RELATIVE_PATH STRAIN_TARGET_DIR BASE_DIRECTORY ${CMAKE_INSTALL_BINDIR}
           OUTPUT_VARIABLE targets_from_bin)
target_compile_definitions(strain_campaign PRIVATE STRAIN_TARGETS_FROM_BIN="${targets_from_bin}")

file(GLOB command_sources CONFIGURE_DEPENDS command/*.cc)
add_executable(strain ${command_sources})
target_link_libraries(strain PRIVATE strain_campaign CLI11::CLI11)
target_compile_definitions(strain PRIVATE STRAIN_VERSION="${PROJECT_VERSION}")
set_target_properties(strain PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
# These mostly wait, and optimising CLI11 and the JSON library would only slow the build.
target_compile_options(strain PRIVATE -O0)
target_compile_options(strain_campaign PRIVATE -O0)
# The linker keeps the first copy of a template, so the harness's optimised ones come first.
target_link_options(strain PRIVATE "$<FILTER:$<TARGET_OBJECTS:strain_harness>,EXCLUDE,/worker/>")
strain_precompile(strain <chrono> <filesystem> <nlohmann/json.hpp>)
strain_precompile(strain_campaign <chrono> <filesystem>)
if(STRAIN_INSTALL)
  install(TARGETS strain)
endif()

add_custom_target(strain_tools DEPENDS strain)
add_subdirectory(engines)
add_subdirectory(selftest)
file(GLOB parts CONFIGURE_DEPENDS */part.cmake ../repro/*/part.cmake
     ../sanitizers/*/part.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
