strain_find_versions(versions xtensor xtensor)
foreach(version IN LISTS versions)
  set(options "")
  if(version VERSION_LESS 0.26 AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 19)
    # Under Clang 19's new default, two specialisations of its rebind_container are ambiguous.
    list(APPEND options -fno-relaxed-template-template-args
                        -Wno-deprecated-no-relaxed-template-template-args)
  endif()
  strain_add_outside(xtensor@${version} OPTIONS ${options}
                     SOURCES assignment.cc binary.cc copies.cc ordering.cc reductions.cc tensor.cc
                             unary.cc views.cc xtensor.cc
                     PLAIN checks.cc line_writer.cc operands.cc writer.cc)
endforeach()
