# Every folder with a case.json is a case.
set(output ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/strain/repro)
add_custom_target(strain_repro)
add_dependencies(strain_tools strain_repro)
file(GLOB manifests CONFIGURE_DEPENDS */case.json)
foreach(manifest IN LISTS manifests)
  cmake_path(GET manifest PARENT_PATH folder)
  cmake_path(GET folder FILENAME case)
  list(APPEND cases ${case})
  strain_add_case(repro_${case} ${folder} ${output}/${case})
  add_dependencies(strain_repro repro_${case})
endforeach()

# A case that has been removed or renamed must not live on in the build folder.
file(GLOB built RELATIVE ${output} ${output}/*)
list(REMOVE_ITEM built ${cases})
foreach(stale IN LISTS built)
  file(REMOVE_RECURSE ${output}/${stale})
endforeach()

# What `strain explain` reads: the common messages, each case's symptoms, and the findings.
# The findings are also the catalogue in which a campaign looks up its bugs.
set(symptoms ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/strain/symptoms)
file(GLOB data CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     */symptoms.txt messages/*/*.txt findings/*/*.strain findings/*/built-on)
file(GLOB_RECURSE copies RELATIVE ${symptoms} ${symptoms}/*)
list(REMOVE_ITEM copies ${data})
foreach(stale IN LISTS copies)
  file(REMOVE ${symptoms}/${stale})
endforeach()
foreach(file IN LISTS data)
  configure_file(${file} ${symptoms}/${file} COPYONLY)
endforeach()

if(STRAIN_INSTALL)
  install(DIRECTORY ${output} ${symptoms} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/strain
          USE_SOURCE_PERMISSIONS)
endif()
