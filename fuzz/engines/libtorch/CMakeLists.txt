# An installed libtorch 1.13 needs no link of the user's.
find_package(Torch 1.13 QUIET)
if(Torch_FOUND AND Torch_VERSION VERSION_LESS 2 AND NOT EXISTS ${STRAIN_ENGINES}/libtorch@1.13)
  file(MAKE_DIRECTORY ${STRAIN_ENGINES})
  find_path(STRAIN_LIBTORCH_PREFIX include/ATen/ATen.h HINTS ${TORCH_INSTALL_PREFIX} /usr)
  file(CREATE_LINK ${STRAIN_LIBTORCH_PREFIX} ${STRAIN_ENGINES}/libtorch@1.13 SYMBOLIC)
endif()

# strain_add_on_libtorch(<engine> <version> ...): strain_add_outside, with that libtorch's settings.
macro(strain_add_on_libtorch engine version)
  set(standard 20)
  if(${version} VERSION_LESS 2)
    # Its headers do not compile as C++20.
    set(standard 17)
  endif()
  set(libraries torch torch_cpu c10)
  set(folder ${STRAIN_ENGINES}/libtorch@${version}/lib)
  if(EXISTS ${folder}/libtorch_cuda.so OR EXISTS ${folder}/${CMAKE_LIBRARY_ARCHITECTURE}/libtorch_cuda.so)
    list(APPEND libraries torch_cuda)
  endif()
  strain_add_outside(${engine}@${version} ${ARGN} FROM libtorch@${version} STANDARD ${standard}
                     LIBRARIES ${libraries} INCLUDES include/torch/csrc/api/include)
  # CUDA's kernels register themselves as their library loads: no symbol of it is named.
  target_link_options(${adapter} INTERFACE LINKER:--no-as-needed)
endmacro()

strain_find_versions(versions libtorch ATen/ATen.h)
foreach(version IN LISTS versions)
  strain_add_on_libtorch(libtorch ${version} PLAIN invocation.cc writer.cc SOURCES
                         capability.cc contracts.cc derivatives.cc device.cc eager.cc lacks.cc libtorch.cc overloads.cc
                         warm_up.cc)
endforeach()
