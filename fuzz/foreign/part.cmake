# The C interface. An outside target gets it through strain::adapter.
strain_add_library(strain_foreign foreign/adapter.cc foreign/call.cc foreign/linked.cc
                   foreign/spelling.cc foreign/table.cc)
target_link_libraries(strain_foreign PUBLIC strain_harness)
set_target_properties(strain_foreign PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(strain_adapter INTERFACE $<LINK_ONLY:strain_foreign>)
if(STRAIN_INSTALL)
  install(TARGETS strain_foreign EXPORT StrainTargets)
endif()

# What `strain` runs for `--engine ./libmine.so`.
strain_add_fuzzer(library-host SHIPPED SANITIZER none SOURCES foreign/host.cc
                  LIBRARIES strain::adapter ${CMAKE_DL_LIBS})
