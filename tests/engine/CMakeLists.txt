file(GLOB_RECURSE all CONFIGURE_DEPENDS *_test.cc)
list(FILTER all EXCLUDE REGEX "/host/[^/]*$")
find_package(Eigen3 REQUIRED NO_MODULE)
strain_add_tests(engine_address SANITIZER address SOURCES ${all} LIBRARIES strain_engine_address Eigen3::Eigen)

# The suites that start threads run under TSan as well.
file(GLOB_RECURSE threaded CONFIGURE_DEPENDS
     sync/*_test.cc pool/*_test.cc memory/*_test.cc *_threads_test.cc)
strain_add_tests(engine_thread SANITIZER thread SOURCES ${threaded} LIBRARIES strain_engine_thread)

# every_op_threads_test.cc makes `operator new` fail.
foreach(suite engine_address engine_thread)
  target_link_options(${suite} PRIVATE LINKER:--wrap=_Znwm)
endforeach()
set_property(SOURCE memory/page_cache_test.cc PROPERTY INCLUDE_DIRECTORIES
             ${PROJECT_SOURCE_DIR}/engine/src)

# What the engine does to its host shows only with the C library's own malloc.
file(GLOB plain CONFIGURE_DEPENDS host/*_test.cc)
strain_add_tests(engine_plain SANITIZER none SOURCES ${plain} LIBRARIES strain_engine)

set(setters mallopt malloc_trim signal sigaction setlocale setenv putenv unsetenv chdir umask setrlimit
            srand prctl "std::set_terminate" "std::set_new_handler" "std::locale::global"
            "std::ios_base::sync_with_stdio")
# The guard of a function's static is a lock that a forked child can inherit held.
list(APPEND setters __cxa_guard_acquire)
list(JOIN setters "|" setters)
add_test(NAME engine_calls_nothing_that_changes_the_process
         COMMAND ${CMAKE_NM} --undefined-only --demangle $<TARGET_FILE:strain_engine>)
set_tests_properties(engine_calls_nothing_that_changes_the_process PROPERTIES LABELS unit
                     PASS_REGULAR_EXPRESSION " U munmap\n"
                     FAIL_REGULAR_EXPRESSION " U (${setters})[(\n]")

# The CUDA tests above skip without a GPU. Here they run again, on a mock of the runtime library.
find_package(CUDAToolkit QUIET)
if(STRAIN_CUDA_INCLUDE_DIRS)
  add_library(mock_cudart SHARED memory/mock_cudart.cc)
  target_include_directories(mock_cudart SYSTEM PRIVATE ${STRAIN_CUDA_INCLUDE_DIRS})
  strain_sanitize(mock_cudart address)
  string(REGEX REPLACE "^11$" "11.0" soversion ${CUDAToolkit_VERSION_MAJOR})
  set_target_properties(mock_cudart PROPERTIES OUTPUT_NAME cudart SOVERSION ${soversion})
  # The same file stands in for the driver's library.
  add_custom_command(TARGET mock_cudart POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:mock_cudart>
                             $<TARGET_FILE_DIR:mock_cudart>/libcuda.so.1)
  add_test(NAME engine_mock_cuda COMMAND engine_address --gtest_filter=*Cuda*)
  set_tests_properties(engine_mock_cuda PROPERTIES LABELS unit FAIL_REGULAR_EXPRESSION SKIPPED
                       ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:mock_cudart>)
endif()
