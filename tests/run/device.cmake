# Programs for the device checker, and two releases of a double of the CUDA runtime. As in the real
# one, each symbol's version is the library's name.
set(device_folder ${CMAKE_CURRENT_BINARY_DIR}/device)
add_custom_target(run_device_subjects)

function(strain_add_device_subject name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TYPE" "SOURCES;FLAGS;LIBRARIES")
  if(arg_TYPE)
    add_library(device_${name} ${arg_TYPE} ${arg_SOURCES})
  else()
    add_executable(device_${name} ${arg_SOURCES})
  endif()
  target_include_directories(device_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(device_${name} PRIVATE -g -O0 ${arg_FLAGS})
  target_link_options(device_${name} PRIVATE ${arg_FLAGS})
  target_link_libraries(device_${name} PRIVATE ${arg_LIBRARIES})
  set_target_properties(device_${name} PROPERTIES OUTPUT_NAME ${name} POSITION_INDEPENDENT_CODE ON
    RUNTIME_OUTPUT_DIRECTORY ${device_folder} LIBRARY_OUTPUT_DIRECTORY ${device_folder})
  add_dependencies(run_device_subjects device_${name})
endfunction()

strain_add_device_subject(double TYPE OBJECT SOURCES device/cudart.cc)
strain_add_device_subject(uses TYPE OBJECT SOURCES device/scenarios.cc)
foreach(release 11 12)
  strain_add_device_subject(cudart${release} TYPE SHARED LIBRARIES device_double)
  set(map ${device_folder}/cudart${release}.map)
  file(CONFIGURE OUTPUT ${map} CONTENT "libcudart.so.${release} { global: cu*; local: *; };")
  target_link_options(device_cudart${release} PRIVATE LINKER:--version-script=${map})
  set_target_properties(device_cudart${release} PROPERTIES OUTPUT_NAME cudart SUFFIX .so.${release})
  strain_add_device_subject(extension${release} TYPE MODULE
                            LIBRARIES device_uses device_cudart${release})
endforeach()

strain_add_device_subject(extension_static TYPE MODULE LIBRARIES device_uses device_double)
set(map ${device_folder}/extension_static.map)
file(CONFIGURE OUTPUT ${map} CONTENT "{ global: run_scenario; local: *; };")
target_link_options(device_extension_static PRIVATE LINKER:--version-script=${map})
strain_add_device_subject(lazy_runtime TYPE MODULE SOURCES device/lazy_runtime.cc)

strain_add_device_subject(scenarios LIBRARIES device_uses device_cudart12)
strain_add_device_subject(scenarios_static LIBRARIES device_uses device_double)
strain_add_device_subject(scenarios_address FLAGS -fsanitize=address
                          LIBRARIES device_uses device_cudart12)
strain_add_device_subject(scenarios_thread FLAGS -fsanitize=thread
                          LIBRARIES device_uses device_cudart12)
strain_add_device_subject(borrowed_pointer SOURCES device/borrowed_pointer.cc FLAGS -O2
                          LIBRARIES device_cudart12)

find_package(CUDAToolkit 11.2 QUIET)
if(TARGET CUDA::cudart AND TARGET CUDA::cudart_static)
  strain_add_device_subject(toolkit SOURCES device/toolkit.cc LIBRARIES CUDA::cudart)
  strain_add_device_subject(toolkit_static SOURCES device/toolkit.cc LIBRARIES CUDA::cudart_static)
  strain_add_device_subject(toolkit_library TYPE MODULE SOURCES device/toolkit.cc
                            LIBRARIES CUDA::cudart_static)
  target_link_options(device_toolkit_static PRIVATE -s LINKER:--gc-sections)
endif()
