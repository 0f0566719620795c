find_package(GTest REQUIRED)
include(GoogleTest)

# strain_add_tests(<name> SANITIZER address|thread|none SOURCES ... LIBRARIES ... [LABELS label])
#
# One GoogleTest executable, whose tests CTest lists as <name>.<suite>.<test>.
function(strain_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SANITIZER;LABELS" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  strain_sanitize(${name} ${arg_SANITIZER})
  # Test bodies run once, and optimising them would take most of the build's time.
  target_compile_options(${name} PRIVATE -O0)
  # No copy of the source builds these, so STRAIN_PRECOMPILE does not apply.
  list(LENGTH arg_SOURCES count)
  if(count GREATER 2)
    target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <cmath> <random> <thread>)
    target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()
  if(NOT arg_LABELS)
    set(arg_LABELS unit)
  endif()
  gtest_discover_tests(${name} TEST_PREFIX "${name}." DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       NO_PRETTY_VALUES PROPERTIES TIMEOUT 600 LABELS ${arg_LABELS})
endfunction()

# Each function test_NAME in a script SCRIPT_test of this folder is the test <prefix>SCRIPT.NAME.
function(strain_add_script_tests prefix)
  file(GLOB scripts CONFIGURE_DEPENDS *_test)
  foreach(path IN LISTS scripts)
    string(REGEX REPLACE "^.*/(.*)_test$" "${prefix}\\1" script ${path})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(STRINGS ${path} names REGEX "^test_[a-z0-9_]+\\(\\)")
    list(TRANSFORM names REPLACE "^test_([a-z0-9_]+).*" "\\1")
    foreach(name IN LISTS names)
      add_test(NAME ${script}.${name}
               COMMAND ${path} ${name} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
      set_tests_properties(${script}.${name} PROPERTIES LABELS command TIMEOUT 600 SKIP_RETURN_CODE 77)
    endforeach()
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
