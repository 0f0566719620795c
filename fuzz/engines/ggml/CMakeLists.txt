strain_find_versions(versions ggml ggml-cpu.h)
foreach(version IN LISTS versions)
  strain_add_outside(ggml@${version}
                     SOURCES adapter.cc elementwise.cc graph.cc nodes.cc products.cc rows.cc views.cc
                     LIBRARIES ggml-cpu ggml-base)
endforeach()
