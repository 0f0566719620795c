# The sanitizer builds. They stand side by side in one build tree: a target named `x_address` is
# built with ASan and fatal UBSan, and `x_thread` with TSan.
#
# A fuzzing service brings its own sanitizer and coverage in CMAKE_CXX_FLAGS. Its build sets
# STRAIN_FUZZING_ENGINE to the flags that link its fuzzer, and then no flag is added here.

set(STRAIN_SANITIZERS address thread)

# Builds `target` under `sanitizer`: address, thread or none. An executable also gets that
# sanitizer's default options. With RECOVER, UBSan goes on after a report.
function(strain_sanitize target sanitizer)
  if(sanitizer STREQUAL "none")
    return()
  elseif(sanitizer STREQUAL "address")
    set(flags -fsanitize=address,undefined)
    if(NOT "RECOVER" IN_LIST ARGN)
      list(APPEND flags -fno-sanitize-recover=all)
    endif()
  elseif(sanitizer STREQUAL "thread")
    set(flags -fsanitize=thread)
  else()
    message(FATAL_ERROR "unknown sanitizer '${sanitizer}'")
  endif()
  if(NOT STRAIN_FUZZING_ENGINE)
    target_compile_options(${target} PRIVATE ${flags} -O1 -gline-tables-only -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC ${flags})
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    target_link_libraries(${target} PRIVATE strain::sanitizer_options)
  endif()
endfunction()

# Links the executable `target` with libFuzzer. A service's build also records its path for ci/oss-fuzz.
function(strain_link_fuzzer target)
  if(NOT STRAIN_FUZZING_ENGINE)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    return()
  endif()
  separate_arguments(fuzzing_engine UNIX_COMMAND "${STRAIN_FUZZING_ENGINE}")
  target_link_libraries(${target} PRIVATE ${fuzzing_engine})
  file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/strain-fuzzers/${target} CONTENT $<TARGET_FILE:${target}>)
endfunction()

# Gives libFuzzer edge coverage of `target`. Comparisons are not traced: that slows a kernel several
# times over, and a structure-aware mutator has no use for the operands.
function(strain_cover target)
  if(STRAIN_FUZZING_ENGINE)
    return()
  endif()
  target_compile_options(${target} PRIVATE
                         -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth)
endfunction()
