# What the adapters of outside engines share. A missing engine is never an error.

set(STRAIN_ENGINES ${PROJECT_BINARY_DIR}/engines CACHE PATH
    "Holds a prefix, or a link to one, for each outside engine: <engine>@<version>")

# Sets `result` to the versions of `engine` that have a prefix with `header` in its include folder.
function(strain_find_versions result engine header)
  file(GLOB prefixes CONFIGURE_DEPENDS ${STRAIN_ENGINES}/${engine}@*)
  set(versions "")
  foreach(prefix IN LISTS prefixes)
    if(EXISTS ${prefix}/include/${header})
      string(REGEX REPLACE ".*@" "" version ${prefix})
      list(APPEND versions ${version})
    else()
      message(WARNING "${prefix} has no include/${header}, so its adapter is not built")
    endif()
  endforeach()
  set(${result} ${versions} PARENT_SCOPE)
endfunction()

# strain_add_outside(<engine>@<version> SOURCES ... [PLAIN ...] [FROM <engine>@<version>]
#                    [INCLUDES ...] [LIBRARIES ...] [OPTIONS ...] [STANDARD 17] [HEADER_ONLY])
#
# An adapter and its fuzz target. INCLUDES are folders of the engine's prefix, and LIBRARIES are
# names in its lib folder. FROM names another engine's prefix. A HEADER_ONLY engine is built with
# ASan, UBSan and edge coverage. PLAIN sources include none of the engine's headers, and are compiled
# once for all its versions, with no sanitizer. Sets `adapter` to the adapter's library.
function(strain_add_outside engine)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HEADER_ONLY" "FROM;STANDARD"
                        "SOURCES;PLAIN;INCLUDES;LIBRARIES;OPTIONS")
  if(NOT arg_FROM)
    set(arg_FROM ${engine})
  endif()
  file(REAL_PATH ${STRAIN_ENGINES}/${arg_FROM} prefix)
  string(MAKE_C_IDENTIFIER strain_${engine} adapter)
  set(adapter ${adapter} PARENT_SCOPE)
  add_library(${adapter} OBJECT ${arg_SOURCES})
  list(TRANSFORM arg_INCLUDES PREPEND ${prefix}/)
  target_include_directories(${adapter} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/fuzz/include)
  target_include_directories(${adapter} SYSTEM PRIVATE ${prefix}/include ${arg_INCLUDES})
  if(arg_STANDARD)
    set_target_properties(${adapter} PROPERTIES CXX_STANDARD ${arg_STANDARD})
  endif()

  string(REGEX REPLACE "(.*)@.*" "strain_\\1_plain" plain ${engine})
  if(arg_PLAIN)
    if(NOT TARGET ${plain})
      add_library(${plain} OBJECT ${arg_PLAIN})
      target_include_directories(${plain} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/fuzz/include)
      target_compile_options(${plain} PRIVATE -O1)
    endif()
    target_sources(${adapter} INTERFACE $<TARGET_OBJECTS:${plain}>)
  endif()

  set(sanitizer none)
  if(arg_HEADER_ONLY)
    set(sanitizer address)
    strain_sanitize(${adapter} address)
    strain_cover(${adapter})
    # These engines do a caller's arithmetic in plain C++, so its overflows are the caller's.
    target_compile_options(${adapter} PRIVATE
                           -fwrapv -fno-sanitize=signed-integer-overflow,float-cast-overflow)
  endif()
  target_compile_options(${adapter} PRIVATE ${arg_OPTIONS})

  set(local "")
  if(arg_LIBRARIES AND NOT prefix STREQUAL "/usr")
    # Its libraries may need a newer libstdc++ than the compiler's. The prefix has that too.
    set(local LOCAL)
    list(TRANSFORM arg_LIBRARIES REPLACE ".+" "${prefix}/lib/lib\\0.so")
    target_link_options(${adapter} INTERFACE LINKER:--allow-shlib-undefined)
  endif()
  target_link_libraries(${adapter} INTERFACE ${arg_LIBRARIES} Threads::Threads)
  strain_add_fuzzer(programs-${engine}-${sanitizer} SHIPPED ${local} SANITIZER ${sanitizer}
                    LIBRARIES strain_programs ${adapter})
endfunction()
