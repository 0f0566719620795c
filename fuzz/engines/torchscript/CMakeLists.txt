# It shares the objects of libtorch's adapter.
strain_find_versions(versions libtorch ATen/ATen.h)
foreach(version IN LISTS versions)
  strain_add_on_libtorch(torchscript ${version} PLAIN writer.cc SOURCES torchscript.cc)
  string(MAKE_C_IDENTIFIER strain_libtorch@${version} eager)
  target_sources(${adapter} INTERFACE $<FILTER:$<TARGET_OBJECTS:${eager}>,EXCLUDE,/libtorch[.]cc>
                                      $<TARGET_OBJECTS:strain_libtorch_plain>)
endforeach()
