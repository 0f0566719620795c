# What ci/coverage runs: each fuzz target again, as coverage/<target>, on an engine that counts its
# lines. Nothing here is built unless it is asked for.

function(strain_count_lines target)
  # Threads share the counters, and a lost update can make a line that never ran look as if it had.
  target_compile_options(${target} PRIVATE
                         -O0 -fprofile-instr-generate -fcoverage-mapping -fprofile-update=atomic)
  target_link_options(${target} PRIVATE -fprofile-instr-generate)
  set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# The engine's headers hold code too, so the sources of `library`, which call it, are built anew.
# The rest of the harness is linked as it is. Further arguments are more sources.
function(strain_add_counted target library)
  set(counted ${target}_counted)
  get_target_property(sources ${library} SOURCES)
  strain_add_fuzzer(${counted} SANITIZER none SOURCES ${sources} ${ARGN}
                    LIBRARIES $<LINK_LIBRARY:WHOLE_ARCHIVE,strain_engine_counted>)
  foreach(property IN ITEMS INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
    set_property(TARGET ${counted} PROPERTY ${property} $<TARGET_PROPERTY:${library},${property}>)
  endforeach()
  strain_count_lines(${counted})
  set_target_properties(${counted} PROPERTIES OUTPUT_NAME ${target}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/coverage)
endfunction()

strain_add_engine(strain_engine_counted ${PROJECT_SOURCE_DIR}/engine)
strain_count_lines(strain_engine_counted)

get_target_property(explorer strain_explore SOURCES)
add_library(strain_explore_counted STATIC ${explorer})
foreach(property IN ITEMS INCLUDE_DIRECTORIES COMPILE_OPTIONS)
  set_property(TARGET strain_explore_counted PROPERTY ${property}
               $<TARGET_PROPERTY:strain_explore,${property}>)
endforeach()
strain_count_lines(strain_explore_counted)

strain_add_counted(programs strain_native_address ${PROJECT_SOURCE_DIR}/fuzz/engines/native/entry.cc)
target_link_libraries(programs_counted PRIVATE strain_programs)
strain_add_counted(parsers strain_parsers_address)
target_link_libraries(parsers_counted PRIVATE strain_campaign)
foreach(target IN ITEMS layers schedules lifetimes)
  strain_add_counted(${target} strain_${target}_address)
  target_link_libraries(${target}_counted PRIVATE strain_script strain_explore_counted)
endforeach()
