# Benchmarks are run by hand: no test depends on a machine's speed. docs/performance.md has their
# commands and figures.
find_package(benchmark REQUIRED)
find_package(fmt REQUIRED)

add_executable(explore_bench explore_bench.cc)
target_link_libraries(explore_bench PRIVATE strain::explore benchmark::benchmark_main)

# The peer is the newest libtorch 2 that ci/engines has installed.
file(GLOB peers CONFIGURE_DEPENDS ${STRAIN_ENGINES}/libtorch@2*)
if(peers)
  list(SORT peers COMPARE NATURAL ORDER DESCENDING)
  list(GET peers 0 peer)
  file(REAL_PATH ${peer} peer)
  add_executable(engine_bench EXCLUDE_FROM_ALL engine/main.cc engine/own_engine.cc engine/libtorch.cc)
  target_include_directories(engine_bench PRIVATE ${PROJECT_SOURCE_DIR})
  set_source_files_properties(engine/libtorch.cc PROPERTIES COMPILE_OPTIONS -isystem${peer}/include)
  target_link_libraries(engine_bench PRIVATE strain::engine fmt::fmt benchmark::benchmark
                        ${peer}/lib/libtorch_cpu.so ${peer}/lib/libc10.so)
  target_link_options(engine_bench PRIVATE LINKER:--allow-shlib-undefined)
endif()
