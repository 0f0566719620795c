# Without a sanitizer it is the engine as users link it. That has no edge coverage, so the semantic
# counters guide alone.
foreach(sanitizer IN LISTS STRAIN_SANITIZERS ITEMS none)
  strain_build_of(adapter strain_native ${sanitizer})
  strain_build_of(engine strain_engine ${sanitizer})
  strain_add_library(${adapter} late_device.cc native.cc ops.cc words.cc)
  target_link_libraries(${adapter} PUBLIC ${engine})
  strain_sanitize(${adapter} ${sanitizer})
  strain_add_fuzzer(programs-native-${sanitizer} SHIPPED SANITIZER ${sanitizer}
                    SOURCES entry.cc LIBRARIES strain_programs ${adapter})
endforeach()
