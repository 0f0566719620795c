strain_add_tests(harness SANITIZER address
                 SOURCES aiming_test.cc concurrent_test.cc contract_test.cc crash_report_test.cc
                         derivatives_test.cc formulas_test.cc generator_test.cc huge_test.cc
                         late_device_test.cc model_test.cc oracle_test.cc program_test.cc
                         reduce_test.cc self_check_test.cc
                 LIBRARIES strain_native_address strain_harness_address)
target_compile_definitions(harness PRIVATE SOURCE="${PROJECT_SOURCE_DIR}")

# An engine that goes wrong on demand, for the command to supervise.
strain_add_fuzzer(faulty SANITIZER address SOURCES faulty.cc
                  LIBRARIES strain_programs strain_native_address)
strain_add_fuzzer(faulty_stock SANITIZER none SOURCES faulty.cc
                  LIBRARIES strain_programs strain_native)

strain_add_script_tests("")
