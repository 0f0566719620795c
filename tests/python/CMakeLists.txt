strain_add_script_tests("python.")
