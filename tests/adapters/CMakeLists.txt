# The parts of adapters that need no engine.
strain_add_tests(adapters SANITIZER address
                 SOURCES libtorch_lacks_test.cc ${PROJECT_SOURCE_DIR}/fuzz/engines/libtorch/lacks.cc)
target_include_directories(adapters PRIVATE ${PROJECT_SOURCE_DIR}/fuzz/include)
