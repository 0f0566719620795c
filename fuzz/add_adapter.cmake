# strain_add_adapter(<name> [SOURCES ...] [LIBRARIES ...] [SANITIZER address|thread|none])
#
# The executable <name>: a fuzz target that `strain` drives by its path. A C++ adapter is in SOURCES.
# One with the C interface may be there or in LIBRARIES.
#
# SOURCES get the sanitizer, which is ASan with UBSan by default, and edge coverage. So do those
# LIBRARIES that this project builds, which should therefore be built for fuzzing alone.
function(strain_add_adapter name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SANITIZER" "SOURCES;LIBRARIES")
  if(NOT (arg_SOURCES OR arg_LIBRARIES) OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: strain_add_adapter(<name> [SOURCES ...] [LIBRARIES ...] "
                        "[SANITIZER address|thread|none])")
  endif()
  if(NOT CMAKE_CXX_COMPILER_LOADED)
    message(FATAL_ERROR "strain_add_adapter links Strain's C++: add CXX to the project's LANGUAGES")
  endif()
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 17)
    message(FATAL_ERROR "strain_add_adapter needs libFuzzer, from Clang 17 or later; the compiler is "
                        "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. Configure a new "
                        "build folder with -DCMAKE_CXX_COMPILER=clang++-19")
  endif()
  if(NOT arg_SANITIZER)
    set(arg_SANITIZER address)
  endif()
  if(NOT arg_SOURCES)
    set(arg_SOURCES ${CMAKE_CURRENT_BINARY_DIR}/${name}_empty.cc)
    file(CONFIGURE OUTPUT ${arg_SOURCES} CONTENT "// CMake needs a source for every executable.\n")
  endif()

  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} strain::adapter)
  # LIBRARIES come before the code that calls the C interface's entry point.
  target_link_options(${name} PRIVATE -fsanitize=fuzzer LINKER:--undefined=strain_adapter)
  foreach(target IN LISTS name arg_LIBRARIES)
    if(NOT TARGET ${target})
      continue()
    endif()
    get_target_property(original ${target} ALIASED_TARGET)
    if(original)
      set(target ${original})
    endif()
    get_target_property(is_imported ${target} IMPORTED)
    get_target_property(type ${target} TYPE)
    if(NOT is_imported AND NOT type STREQUAL "INTERFACE_LIBRARY")
      get_target_property(sources ${target} SOURCES)
      if(sources MATCHES "[.]c(;|$)" AND NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
        message(FATAL_ERROR "${target} has C sources, which need Clang's coverage too. Add C to the "
                            "project's LANGUAGES, and configure a new build folder with "
                            "-DCMAKE_C_COMPILER=clang-19")
      endif()
      strain_sanitize(${target} ${arg_SANITIZER})
      strain_cover(${target})
    endif()
  endforeach()
endfunction()
