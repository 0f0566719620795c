# CPack runs this on the staged files, to find the Debian package's dependencies. Its own call of
# dpkg-shlibdeps would make everyone install the libraries of every outside engine that was built.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

file(GLOB_RECURSE files ${CPACK_TEMPORARY_DIRECTORY}/*)
foreach(file IN LISTS files)
  file(READ ${file} magic LIMIT 4 HEX)
  if(NOT magic STREQUAL "7f454c46" OR file MATCHES "\\.o$")
    continue()
  elseif(file MATCHES "/programs-[^/]*$" AND NOT file MATCHES "/programs-native-[^/]*$")
    list(APPEND optional -e${file})
  else()
    list(APPEND needed -e${file})
  endif()
endforeach()

# The tool expects to run in a source package, and knows the staged root by its DEBIAN folder.
file(MAKE_DIRECTORY ${CPACK_TEMPORARY_DIRECTORY}/DEBIAN)
file(WRITE ${CPACK_TOPLEVEL_DIRECTORY}/debian/control "")
execute_process(COMMAND ${CPACK_STRAIN_SHLIBDEPS} -O --warnings=0 ${needed} -dSuggests ${optional}
                WORKING_DIRECTORY ${CPACK_TOPLEVEL_DIRECTORY} OUTPUT_VARIABLE fields
                COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${CPACK_TEMPORARY_DIRECTORY}/DEBIAN)
foreach(field IN ITEMS Depends Suggests)
  if(fields MATCHES "shlibs:${field}=([^\n]*)")
    string(TOUPPER ${field} name)
    set(CPACK_DEBIAN_PACKAGE_${name} "${CMAKE_MATCH_1}")
  endif()
endforeach()
