# The Python package, and the library through which its engines become fuzz targets.
add_library(strain_python_host MODULE python/host.cc $<TARGET_OBJECTS:strain_worker>)
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER}
          -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
  OUTPUT_VARIABLE fuzzer_without_main OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT IS_ABSOLUTE ${fuzzer_without_main})
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main.a
                  OUTPUT_VARIABLE fuzzer_without_main OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
target_link_libraries(strain_python_host PRIVATE strain_foreign strain_programs
                      ${fuzzer_without_main} Threads::Threads ${CMAKE_DL_LIBS})
# With a RUNPATH, the interpreter's own RPATH would not be searched for its newer libstdc++.
target_link_options(strain_python_host PRIVATE LINKER:--disable-new-dtags
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/host.map)
set(python_folder ${PROJECT_BINARY_DIR}/${STRAIN_TARGET_DIR}/python)
set_target_properties(strain_python_host PROPERTIES PREFIX "" OUTPUT_NAME host
                      LIBRARY_OUTPUT_DIRECTORY ${python_folder})
file(MAKE_DIRECTORY ${python_folder})
file(CREATE_LINK ${CMAKE_CURRENT_LIST_DIR}/strain ${python_folder}/strain SYMBOLIC)
add_dependencies(strain strain_python_host)
if(STRAIN_INSTALL)
  install(TARGETS strain_python_host DESTINATION ${STRAIN_TARGET_DIR}/python)
  install(DIRECTORY python/strain DESTINATION ${STRAIN_TARGET_DIR}/python
          PATTERN __pycache__ EXCLUDE)
endif()

# The wheel is the package, with the command and the targets that need no sanitizer inside it.
# Each binary finds fmt beside itself, since the user's machine may lack that library.
add_custom_target(strain_wheel)
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
function(strain_add_to_wheel folder)
  add_dependencies(strain_wheel ${ARGN})
  set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${ARGN} DESTINATION ${folder} ${in_wheel})
  get_target_property(fmt_type fmt::fmt TYPE)
  if(fmt_type STREQUAL "SHARED_LIBRARY")
    install(FILES $<TARGET_FILE:fmt::fmt> RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>
            DESTINATION ${folder} ${in_wheel})
  endif()
endfunction()
strain_add_to_wheel(${CMAKE_INSTALL_BINDIR} strain)
strain_add_to_wheel(${STRAIN_TARGET_DIR} programs_native_none library_host strain_preload)
strain_add_to_wheel(${STRAIN_TARGET_DIR}/python strain_python_host strain_python_check)
install(DIRECTORY python/strain/ DESTINATION . ${in_wheel} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${STRAIN_TARGET_DIR}/symptoms
        DESTINATION ${STRAIN_TARGET_DIR} ${in_wheel})
