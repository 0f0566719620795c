# Benchmarks are run by hand: no test depends on a machine's speed. They are built with everything
# else, so that they keep compiling. docs/performance.md has their commands and figures.
find_package(benchmark REQUIRED)
find_package(fmt REQUIRED)

add_executable(explore_bench explore_bench.cc)
target_link_libraries(explore_bench PRIVATE strain::explore benchmark::benchmark_main)

add_executable(check_bench check_bench.cc)
target_include_directories(check_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(check_bench PRIVATE strain::check)

add_executable(crash_cost fuzzer/crash_cost.cc)
target_include_directories(crash_cost PRIVATE ${PROJECT_SOURCE_DIR})

add_library(bench_unchecked OBJECT fuzzer/unchecked.cc)
target_link_libraries(bench_unchecked PUBLIC strain_harness)
add_library(bench_engine OBJECT engine/main.cc engine/own_engine.cc)
target_include_directories(bench_engine PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_engine PUBLIC strain::engine fmt::fmt benchmark::benchmark)

# The peer is conda-forge's libtorch, if ci/engines has installed it.
if(TARGET strain_libtorch_2_14)
  file(REAL_PATH ${STRAIN_ENGINES}/libtorch@2.14 peer)
  add_executable(engine_bench engine/libtorch.cc)
  target_include_directories(engine_bench SYSTEM PRIVATE ${peer}/include
                             ${peer}/include/torch/csrc/api/include)
  target_link_libraries(engine_bench PRIVATE bench_engine ${peer}/lib/libtorch_cpu.so
                                             ${peer}/lib/libc10.so)
  target_link_options(engine_bench PRIVATE LINKER:--allow-shlib-undefined)

  add_executable(unchecked_libtorch)
  target_link_libraries(unchecked_libtorch PRIVATE bench_unchecked strain_libtorch_2_14
                                                   strain_programs)
endif()
