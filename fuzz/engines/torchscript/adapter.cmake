# Line by line it is libtorch, so it has all of that adapter but its entry point.
include(${CMAKE_CURRENT_LIST_DIR}/../libtorch/adapter.cmake)
file(GLOB eager ${CMAKE_CURRENT_LIST_DIR}/../libtorch/*.cc)
list(FILTER eager EXCLUDE REGEX "/libtorch[.]cc$")
list(APPEND sources ${eager})
