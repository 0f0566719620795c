strain_find_versions(versions eigen eigen3/unsupported/Eigen/CXX11/Tensor)
foreach(version IN LISTS versions)
  strain_add_outside(eigen@${version} INCLUDES include/eigen3
                     SOURCES binary.cc eigen.cc moves.cc ops.cc products.cc reductions.cc runner.cc unary.cc
                     PLAIN statement.cc variables.cc writer.cc)
endforeach()
