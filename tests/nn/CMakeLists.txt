strain_add_tests(nn_address SANITIZER address LIBRARIES strain_engine_address
                 SOURCES layers_test.cc opaque_test.cc parameters_test.cc safetensors_test.cc)
set_source_files_properties(safetensors_test.cc PROPERTIES
  COMPILE_DEFINITIONS "STRAIN_NN_FIXTURES=\"${CMAKE_CURRENT_SOURCE_DIR}/fixtures\"")

add_subdirectory(${PROJECT_SOURCE_DIR}/engine/examples examples)

# Debian's libtorch is the peer. Its headers compile only as C++17, so they stay in one file.
find_package(Torch QUIET)
if(Torch_FOUND)
  add_library(nn_libtorch_peer STATIC libtorch_peer.cc)
  set_target_properties(nn_libtorch_peer PROPERTIES CXX_STANDARD 17)
  target_compile_options(nn_libtorch_peer PRIVATE -O0)
  target_include_directories(nn_libtorch_peer PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(nn_libtorch_peer PRIVATE torch)
  strain_add_tests(nn_libtorch SANITIZER none SOURCES libtorch_test.cc
                   LIBRARIES strain_engine nn_libtorch_peer)
else()
  add_test(NAME nn_libtorch COMMAND ${CMAKE_COMMAND} -E echo "skipped: libtorch-dev is not installed")
  set_tests_properties(nn_libtorch PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
endif()
