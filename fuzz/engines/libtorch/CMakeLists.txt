strain_find_versions(versions libtorch ATen/ATen.h)
foreach(version IN LISTS versions)
  set(standard 20)
  if(version VERSION_LESS 2)
    # Its headers do not compile as C++20.
    set(standard 17)
  endif()
  set(libraries torch torch_cpu c10)
  set(folder ${STRAIN_ENGINES}/libtorch@${version}/lib)
  if(EXISTS ${folder}/libtorch_cuda.so OR EXISTS ${folder}/${CMAKE_LIBRARY_ARCHITECTURE}/libtorch_cuda.so)
    list(APPEND libraries torch_cuda)
  endif()
  # With a header for each operator, a file need not read the declarations of them all.
  set(settings FROM libtorch@${version} STANDARD ${standard} LIBRARIES ${libraries}
               INCLUDES include/torch/csrc/api/include OPTIONS -DAT_PER_OPERATOR_HEADERS -O1)

  strain_add_outside(libtorch@${version} ${settings} SOURCES
                     capability.cc contracts.cc device.cc eager.cc lacks.cc libtorch.cc overloads.cc)
  # CUDA's kernels register themselves as their library loads: no symbol of it is named.
  target_link_options(${adapter} INTERFACE LINKER:--no-as-needed)

  set(eager $<FILTER:$<TARGET_OBJECTS:${adapter}>,EXCLUDE,/libtorch[.]cc>)
  strain_add_outside(torchscript@${version} ${settings} SOURCES source.cc torchscript.cc)
  target_sources(${adapter} INTERFACE ${eager})
  target_link_options(${adapter} INTERFACE LINKER:--no-as-needed)
endforeach()
