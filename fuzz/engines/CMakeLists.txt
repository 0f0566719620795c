foreach(sanitizer IN LISTS STRAIN_SANITIZERS)
  strain_add_library(strain_native_${sanitizer} native/late_device.cc native/native.cc)
  target_link_libraries(strain_native_${sanitizer} PUBLIC strain_engine_${sanitizer})
  strain_sanitize(strain_native_${sanitizer} ${sanitizer})
  strain_add_fuzzer(programs-native-${sanitizer} SHIPPED SANITIZER ${sanitizer}
                    SOURCES native/entry.cc LIBRARIES strain_programs strain_native_${sanitizer})
endforeach()

# The engine as users link it. It has no edge coverage, so the semantic counters guide alone.
strain_add_library(strain_native native/late_device.cc native/native.cc)
target_link_libraries(strain_native PUBLIC strain_engine)
strain_add_fuzzer(programs-native-none SHIPPED SANITIZER none
                  SOURCES native/entry.cc LIBRARIES strain_programs strain_native)

include(outside.cmake)
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
