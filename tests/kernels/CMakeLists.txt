strain_add_tests(check SANITIZER address SOURCES check_test.cc LIBRARIES strain::check)
target_compile_options(check PRIVATE -g)
strain_add_script_tests("check.")
