# The check of a kernel: `strain::check` for C++, and the library that `strain.check` loads.
strain_add_library(strain_check checking process/spawn.cc output/files.cc output/export/code.cc
                   output/export/literals.cc)
add_library(strain::check ALIAS strain_check)
target_include_directories(strain_check INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(strain_check INTERFACE cxx_std_17)
target_link_libraries(strain_check PRIVATE strain_harness Threads::Threads)
set_target_properties(strain_check PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME check
                      VISIBILITY_INLINES_HIDDEN ON)
strain_precompile(strain_check)
set_source_files_properties(checking/run.cc checking/python/interface.cc checking/test_writer.cc
                            checking/wording.cc PROPERTIES COMPILE_OPTIONS -O1)

add_library(strain_python_check MODULE checking/python/interface.cc checking/python/numpy_heap.cc)
target_link_libraries(strain_python_check PRIVATE strain_check nlohmann_json::nlohmann_json)
target_link_options(strain_python_check PRIVATE LINKER:--disable-new-dtags
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/python/check.map)
set_target_properties(strain_python_check PROPERTIES PREFIX "" OUTPUT_NAME check
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${STRAIN_TARGET_DIR}/python)
if(STRAIN_INSTALL)
  install(TARGETS strain_check EXPORT StrainTargets)
  install(TARGETS strain_python_check DESTINATION ${STRAIN_TARGET_DIR}/python)
endif()
