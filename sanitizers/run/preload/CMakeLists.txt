# The library that `strain run` preloads. It needs libc alone: a program may bring a libstdc++ and a
# libgcc_s of its own, which the system's must not be loaded ahead of.
file(GLOB sources CONFIGURE_DEPENDS *.cc threads/*.cc turns/*.cc crash/*.cc device/*.cc)
add_library(strain_preload MODULE ${sources})
target_include_directories(strain_preload PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(strain_preload PRIVATE -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics
                       -fasynchronous-unwind-tables -ftls-model=initial-exec -U_FORTIFY_SOURCE)
target_link_options(strain_preload PRIVATE -nostdlib++ -static-libgcc
                    LINKER:-z,defs,-z,now,--as-needed,--exclude-libs,ALL,-Bsymbolic-functions
                    LINKER:--wrap=memcpy,--wrap=memmove,--wrap=memset)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(versions ${CMAKE_CURRENT_SOURCE_DIR}/threads/versions.map)
  target_link_options(strain_preload PRIVATE LINKER:--version-script=${versions})
  set_target_properties(strain_preload PROPERTIES LINK_DEPENDS ${versions})
endif()

set(folder ${CMAKE_INSTALL_LIBEXECDIR}/strain)
set_target_properties(strain_preload PROPERTIES CXX_VISIBILITY_PRESET hidden
                      VISIBILITY_INLINES_HIDDEN ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
if(STRAIN_INSTALL)
  install(TARGETS strain_preload LIBRARY DESTINATION ${folder})
endif()
