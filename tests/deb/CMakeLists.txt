if(STRAIN_INSTALL)
  strain_add_script_tests("")
  set_tests_properties(deb.runs_where_it_is_unpacked PROPERTIES LABELS package)
endif()
