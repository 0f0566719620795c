# Puts the outside projects' sources in compile_commands.json, for the linter.
set(toy ${PROJECT_SOURCE_DIR}/fuzz/examples/toy)
set(first ${PROJECT_SOURCE_DIR}/tests/fuzz/fixtures/adapter-1)
add_library(consumer_sources OBJECT EXCLUDE_FROM_ALL consumer/fit.cc consumer/account_test.cc
            ${toy}/adapter.cc ${toy}/toy.cc ${first}/adapter.cc ${first}/toy.cc
            layered/adapter.cc layered/kernels.cc layered/layered.cc)
target_link_libraries(consumer_sources PRIVATE strain::explore strain::adapter GTest::gtest)

function(strain_package_check name)
  add_test(NAME package.${name}
           COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER}
                   "CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}"
                   ${CMAKE_CURRENT_SOURCE_DIR}/check ${name} ${PROJECT_SOURCE_DIR}
                   ${PROJECT_BINARY_DIR})
  set_tests_properties(package.${name} PROPERTIES LABELS package TIMEOUT 1200 ${ARGN})
endfunction()

strain_package_check(git_url_with_gcc COST 200)
strain_package_check(engine_alone_with_clang)
if(STRAIN_INSTALL)
  strain_package_check(archive FIXTURES_SETUP package)
  strain_package_check(find_package FIXTURES_REQUIRED package)
  strain_package_check(explorer FIXTURES_REQUIRED package)
  strain_package_check(kernel_check FIXTURES_REQUIRED package)
  strain_package_check(command_runs_anywhere FIXTURES_REQUIRED package)
  add_test(NAME package.adapter
           COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER}
                   ${CMAKE_CURRENT_SOURCE_DIR}/adapter ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(package.adapter PROPERTIES LABELS package TIMEOUT 1200 FIXTURES_REQUIRED package)
  foreach(name c_library c_target rust golang first_release layered_address layered_thread
          shipped_adapter)
    add_test(NAME package.${name}
             COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER}
                     ${CMAKE_CURRENT_SOURCE_DIR}/outside ${name} ${PROJECT_SOURCE_DIR}
                     ${PROJECT_BINARY_DIR})
    set_tests_properties(package.${name}
                         PROPERTIES LABELS package TIMEOUT 1200 FIXTURES_REQUIRED package
                                    SKIP_RETURN_CODE 77)
  endforeach()
endif()
