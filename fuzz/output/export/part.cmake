# strain_export_through(<engine> <source>...): compiles these mappings of the engine's adapter
# against the headers in <engine>/stand_in, whose functions write their calls down.
function(strain_export_through engine)
  set(headers ${PROJECT_SOURCE_DIR}/fuzz/engines/${engine}/export/stand_in)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/fuzz/engines/${engine}/)
  add_library(strain_export_${engine} OBJECT ${ARGN})
  target_include_directories(strain_export_${engine} PRIVATE ${headers})
  target_link_libraries(strain_export_${engine} PRIVATE strain_harness)
  target_compile_options(strain_export_${engine} PRIVATE -O0)
  # clang-tidy checks them against the engine's own headers.
  set_target_properties(strain_export_${engine}
                        PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)
  target_sources(strain_campaign PRIVATE $<TARGET_OBJECTS:strain_export_${engine}>)
  target_include_directories(strain_campaign PRIVATE ${headers})
endfunction()
strain_export_through(ggml elementwise.cc nodes.cc products.cc rows.cc views.cc)
strain_export_through(mlx arithmetic.cc indexing.cc shapes.cc step.cc)

# These parts of two adapters include none of their engines' headers.
target_sources(strain_campaign PRIVATE engines/eigen/ops.cc engines/eigen/runner.cc
                                       engines/xtensor/tensor.cc)
