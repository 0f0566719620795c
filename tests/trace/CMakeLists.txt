strain_add_script_tests("trace.")
