file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
strain_add_tests(boundary SANITIZER none SOURCES ${sources}
                 LIBRARIES strain_programs strain_campaign strain_native)

# An engine with the C interface, which is whatever the variable MOCK says.
add_library(mock MODULE mock.cc)
target_include_directories(mock PRIVATE ${PROJECT_SOURCE_DIR}/fuzz/include)
target_compile_options(mock PRIVATE -O0)

# The same engine with kernels whose coverage is known.
find_package(Threads REQUIRED)
add_library(planted_kernels MODULE planted_kernels.cc)
target_include_directories(planted_kernels PRIVATE ${PROJECT_SOURCE_DIR}
                                                   ${PROJECT_SOURCE_DIR}/fuzz/include)
target_compile_options(planted_kernels PRIVATE -O0)
target_link_libraries(planted_kernels PRIVATE Threads::Threads)

# The same engine, in a worker whose op table is not the command's.
strain_add_fuzzer(other_table SANITIZER none SOURCES other_table.cc mock.cc
                  LIBRARIES strain::adapter)
target_link_options(other_table PRIVATE LINKER:--wrap=_ZN6strain4fuzz8view_opsEv)

strain_add_script_tests("foreign.")
