# The engine's tests that use CUDA, with no sanitizer, for the bundle of ci/gpu.
add_executable(engine_cuda ../engine/memory/driver_test.cc ../engine/tensor/dlpack_test.cc
                           ../engine/tensor/tensor_test.cc)
target_link_libraries(engine_cuda PRIVATE strain_engine GTest::gmock_main)
target_include_directories(engine_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(engine_cuda PRIVATE -O0)

strain_add_script_tests("")
