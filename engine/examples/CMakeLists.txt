find_package(ZLIB REQUIRED)

# Each example checks its own results, and exits with 1 if they are wrong.
foreach(name gru attention_step fashion_mnist transformer)
  add_executable(example_${name} ${name}.cc)
  target_link_libraries(example_${name} PRIVATE strain::engine)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()

foreach(name gru attention_step fashion_mnist)
  add_test(NAME example.${name} COMMAND example_${name})
  set_tests_properties(example.${name} PROPERTIES LABELS example TIMEOUT 600)
endforeach()

add_test(NAME example.transformer
         COMMAND ${PROJECT_SOURCE_DIR}/tests/nn/transformer_test ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
set_tests_properties(example.transformer PROPERTIES LABELS example TIMEOUT 600 SKIP_RETURN_CODE 77)

target_link_libraries(example_fashion_mnist PRIVATE ZLIB::ZLIB)
set_tests_properties(example.fashion_mnist PROPERTIES
                     SKIP_REGULAR_EXPRESSION "install dataset-fashion-mnist")
