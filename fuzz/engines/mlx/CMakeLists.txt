strain_find_versions(versions mlx mlx/ops.h)
foreach(version IN LISTS versions)
  strain_add_outside(mlx@${version} LIBRARIES mlx
                     SOURCES arithmetic.cc history.cc indexing.cc mlx.cc shapes.cc step.cc)
endforeach()
