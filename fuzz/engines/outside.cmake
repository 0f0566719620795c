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

# Sets `result` to the sanitizer with which the shared library was built: address, thread or none.
function(strain_find_sanitizer result library)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --undefined-only ${library}
                  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  set(${result} none PARENT_SCOPE)
  if(symbols MATCHES " __asan_init")
    set(${result} address PARENT_SCOPE)
  elseif(symbols MATCHES " __tsan_init")
    set(${result} thread PARENT_SCOPE)
  endif()
endfunction()

# strain_add_outside(<engine>@<version> SOURCES ... [PLAIN ...] [FROM <engine>@<version>]
#                    [INCLUDES ...] [LIBRARIES ...] [OPTIONS ...] [STANDARD 17])
#
# An adapter and its fuzz target, with the settings of the folder's adapter.cmake. INCLUDES are folders
# of the engine's prefix, and LIBRARIES are names in its lib folder. FROM names another engine's
# prefix. PLAIN sources include none of the engine's headers, and are compiled once for all its
# versions, with no sanitizer. Sets `adapter` to the adapter's library.
#
# The target has the sanitizer of the engine's libraries. A header-only engine gets edge coverage, and
# two targets: one with ASan and UBSan, and one with TSan that is built only when it is asked for.
function(strain_add_outside engine)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FROM;STANDARD" "SOURCES;PLAIN;INCLUDES;LIBRARIES;OPTIONS")
  if(NOT arg_FROM)
    set(arg_FROM ${engine})
  endif()
  file(REAL_PATH ${STRAIN_ENGINES}/${arg_FROM} prefix)
  list(TRANSFORM arg_INCLUDES PREPEND ${prefix}/)
  string(REGEX REPLACE "@.*" "" name ${engine})
  strain_read_engine(${name})

  set(plain strain_${name}_plain)
  if(arg_PLAIN AND NOT TARGET ${plain})
    add_library(${plain} OBJECT ${arg_PLAIN})
    target_include_directories(${plain} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/fuzz/include)
    target_compile_options(${plain} PRIVATE -O1)
  endif()

  set(sanitizers none)
  set(local "")
  if(is_header_only)
    set(sanitizers thread address)
  elseif(NOT prefix STREQUAL "/usr")
    # Its libraries may need a newer libstdc++ than the compiler's. The prefix has that too.
    set(local LOCAL)
    list(TRANSFORM arg_LIBRARIES REPLACE ".+" "${prefix}/lib/lib\\0.so")
    list(GET arg_LIBRARIES -1 innermost)
    strain_find_sanitizer(sanitizers ${innermost})
  endif()

  foreach(sanitizer IN LISTS sanitizers)
    string(MAKE_C_IDENTIFIER strain_${engine} adapter)
    set(kind ${local})
    set(quiet "")
    if(is_header_only AND sanitizer STREQUAL "thread")
      string(APPEND adapter _thread)
      set(kind ON_DEMAND)
      # Some of the options are for ASan alone.
      set(quiet -Wno-unused-command-line-argument)
    endif()
    add_library(${adapter} OBJECT EXCLUDE_FROM_ALL ${arg_SOURCES})
    target_include_directories(${adapter} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/fuzz/include)
    target_include_directories(${adapter} SYSTEM PRIVATE ${prefix}/include ${arg_INCLUDES})
    if(arg_STANDARD)
      set_target_properties(${adapter} PROPERTIES CXX_STANDARD ${arg_STANDARD})
    endif()
    if(arg_PLAIN)
      target_sources(${adapter} INTERFACE $<TARGET_OBJECTS:${plain}>)
    endif()
    strain_sanitize(${adapter} ${sanitizer})
    if(is_header_only)
      strain_cover(${adapter})
    endif()
    target_compile_options(${adapter} PRIVATE ${options} ${arg_OPTIONS} ${quiet})
    if(local)
      target_link_options(${adapter} INTERFACE LINKER:--allow-shlib-undefined)
    endif()
    target_link_libraries(${adapter} INTERFACE ${arg_LIBRARIES} Threads::Threads)
    strain_add_fuzzer(programs-${engine}-${sanitizer} SHIPPED ${kind} SANITIZER ${sanitizer}
                      LIBRARIES strain_programs ${adapter})
  endforeach()
  set(adapter ${adapter} PARENT_SCOPE)
endfunction()
