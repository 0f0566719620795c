# The targets that test Strain's own engine and parsers. Each library strain_<target>_<sanitizer>
# defines make_target(), so that the tests can link it to a faulty engine too.

# It has no sanitizer, so TSan does not take the bookkeeping of findings for the engine's races.
strain_add_library(strain_script script)
target_link_libraries(strain_script PUBLIC strain_harness)
target_include_directories(strain_script PRIVATE
                           $<TARGET_PROPERTY:strain_explore,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(strain_script PRIVATE -O1)

foreach(target IN ITEMS schedules lifetimes)
  foreach(sanitizer IN LISTS STRAIN_SANITIZERS)
    set(library strain_${target}_${sanitizer})
    strain_add_library(${library} ${target})
    strain_sanitize(${library} ${sanitizer})
    target_link_libraries(${library} PUBLIC strain_script strain_explore_${sanitizer})
    strain_add_fuzzer(${target}-native-${sanitizer} SHIPPED SANITIZER ${sanitizer}
                      LIBRARIES ${library})
  endforeach()
endforeach()

find_package(dlpack REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
strain_add_library(strain_layers_address layers)
strain_sanitize(strain_layers_address address)
target_link_libraries(strain_layers_address PUBLIC strain_script strain_explore_address
                                            PRIVATE dlpack::dlpack)
strain_add_fuzzer(layers-native-address SHIPPED SANITIZER address LIBRARIES strain_layers_address)

# The parsers are the code under test here, so these builds of them have ASan and coverage. Coverage
# of the whole explorer would only distract the other targets, hence a second build of its tokens.
strain_cover(strain_harness_address)
strain_add_library(strain_parsers_address parsers script/grammar.cc
                   ${PROJECT_SOURCE_DIR}/sanitizers/explore/token.cc)
strain_sanitize(strain_parsers_address address)
strain_cover(strain_parsers_address)
target_link_libraries(strain_parsers_address
                      PUBLIC strain_harness_address strain_engine_address strain_campaign)
strain_add_fuzzer(parsers-native-address SHIPPED SANITIZER address
                  LIBRARIES strain_parsers_address)

include(${PROJECT_SOURCE_DIR}/ci/coverage.cmake)
