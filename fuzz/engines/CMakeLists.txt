# Each folder is an engine. docs/development.md says what it holds.
include(outside.cmake)
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# The command names the engines that can be installed, whether or not they are.
file(GLOB pinned CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */pins)
list(TRANSFORM pinned REPLACE /pins "")
list(JOIN pinned " " pinned)
set_property(SOURCE ../process/catalog.cc TARGET_DIRECTORY strain_campaign
             APPEND PROPERTY COMPILE_DEFINITIONS STRAIN_OUTSIDE_ENGINES="${pinned}")
