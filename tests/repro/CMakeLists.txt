set(repro ${PROJECT_SOURCE_DIR}/repro)

function(strain_repro_test name label)
  add_test(NAME ${label}.${name} COMMAND ${ARGN})
  set_tests_properties(${label}.${name} PROPERTIES LABELS ${label} TIMEOUT 900)
endfunction()

file(GLOB manifests CONFIGURE_DEPENDS ${repro}/*/case.json)
foreach(manifest IN LISTS manifests)
  cmake_path(GET manifest PARENT_PATH folder)
  cmake_path(GET folder FILENAME case)
  strain_repro_test(${case} repro strain repro ${case})
endforeach()

# A copy of one case, whose patch now makes its exception and does not throw it.
set(original ${repro}/lost-batch-dim)
set(harmless ${CMAKE_CURRENT_BINARY_DIR}/harmless-source)
foreach(file IN ITEMS case.json reproducer.cc batch-1.strain)
  configure_file(${original}/${file} ${harmless}/${file} COPYONLY)
endforeach()
set(patch forget-the-rank-origin.patch)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original}/${patch})
file(READ ${original}/${patch} text)
string(REPLACE "+  throw " "+  (void)" text "${text}")
file(CONFIGURE OUTPUT ${harmless}/${patch} CONTENT "@text@" @ONLY)
strain_add_case(repro_harmless ${harmless} ${CMAKE_CURRENT_BINARY_DIR}/harmless)

foreach(check IN ITEMS fails_if_a_patch_is_harmless fails_if_either_side_is_wrong refuses_bad_input
                       prints_json a_printed_token_replays_100_times)
  strain_repro_test(${check} repro ${CMAKE_CURRENT_SOURCE_DIR}/command ${check} $<TARGET_FILE:strain>
                    ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/strain/repro
                    ${CMAKE_CURRENT_BINARY_DIR}/harmless)
endforeach()

set(targets ${CMAKE_CURRENT_SOURCE_DIR}/targets)

# Links `target` to an engine with `patch`, as the fuzzer <target>.<patch's stem>. From an empty
# corpus it must fail with a line that matches `symptom`, on an input that the hardened one passes.
function(strain_planted target sanitizer patch symptom)
  cmake_path(GET patch STEM fault)
  strain_faulty_engine(engine ${patch} ${sanitizer})
  strain_add_fuzzer(${target}.${fault} SANITIZER ${sanitizer}
                    LIBRARIES ${engine} strain_${target}_${sanitizer})
  string(MAKE_C_IDENTIFIER ${target}.${fault} faulty)
  strain_repro_test(${target}_finds_${fault} targets ${targets} finds $<TARGET_FILE:${faulty}>
                    $<TARGET_FILE:${target}_native_${sanitizer}> ${symptom})
endfunction()

strain_planted(schedules address ${repro}/dead-mutex/join-on-the-stack.patch
               "after its join|exactly once|dead object|-use-after-")
strain_planted(schedules address ${repro}/nil-gradient/self-deadlock.patch "already holds the mutex")
strain_planted(schedules address ${repro}/nil-gradient/race.patch "null pointer|gradients differ")
strain_planted(schedules address ${repro}/nil-gradient/race-behind-null-check.patch
               "gradients differ")
strain_planted(schedules thread planted/unguarded-counter.patch "ThreadSanitizer: data race")
strain_planted(schedules address ${repro}/faults/pool/task-takes-its-threads-modes.patch
               "modes of the code that started it")
strain_planted(schedules address ${repro}/faults/pool/child-inherits-a-held-lock.patch
               "in a forked child, no thread can run")
strain_planted(lifetimes address ${repro}/freed-device-buffer/unchecked-free.patch
               "pointer was not refused")
strain_planted(lifetimes address planted/unordered-streams.patch
               "does not hold what was written|a wait returns before the work has ended")
strain_planted(layers address planted/leaky-causal-mask.patch "of MultiheadAttention is wrong")
strain_planted(layers address ${repro}/faults/pool/task-takes-its-threads-modes.patch
               "modes of the code that started it")
strain_planted(layers address ${repro}/faults/gradients/every-branch-at-once.patch
               "gradients of many branches at once")
strain_planted(parsers address planted/unchecked-header-length.patch "heap-buffer-overflow")

foreach(fuzzer IN ITEMS schedules_native_address schedules_native_thread lifetimes_native_address
                        lifetimes_native_thread)
  strain_repro_test(${fuzzer}_finds_nothing targets ${targets} passes $<TARGET_FILE:${fuzzer}> 500)
endforeach()
strain_repro_test(layers_native_address_finds_nothing targets ${targets} passes
                  $<TARGET_FILE:layers_native_address> 800)
strain_repro_test(parsers_native_address_finds_nothing targets ${targets} passes
                  $<TARGET_FILE:parsers_native_address> 10000)

strain_repro_test(free_running_finds_nothing targets ${CMAKE_COMMAND} -E env STRAIN_FREE_RUNNING=1
                  ${targets} passes $<TARGET_FILE:schedules_native_thread> 1000)
strain_repro_test(free_running_finds_a_race targets ${CMAKE_COMMAND} -E env STRAIN_FREE_RUNNING=1
                  ${targets} finds $<TARGET_FILE:schedules_unguarded_counter>
                  $<TARGET_FILE:schedules_native_thread> "ThreadSanitizer: data race")

strain_repro_test(a_campaign_saves_a_short_script_that_replays targets ${targets} campaign
                  $<TARGET_FILE:strain> $<TARGET_FILE:lifetimes_unchecked_free>)
strain_repro_test(a_crash_is_shrunk_and_printed_as_text targets ${targets} crash
                  $<TARGET_FILE:strain> $<TARGET_FILE:parsers_unchecked_header_length>)
strain_repro_test(scripts_are_read_strictly targets ${targets} scripts $<TARGET_FILE:strain>)
strain_repro_test(the_documented_scripts_pass targets ${targets} documented $<TARGET_FILE:strain>
                  ${PROJECT_SOURCE_DIR}/docs/targets.md)
