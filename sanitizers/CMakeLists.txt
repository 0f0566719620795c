find_package(fmt REQUIRED)

# Builds the schedule explorer as the static library `target`, on the engine library `engine`.
function(strain_add_explorer target engine)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/explore/*.cc)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${engine} PRIVATE fmt::fmt)
  # Every fiber works on the explorer's records with no order that TSan may know of. Switching
  # stacks does not keep a shadow stack in step either, so the program must not be marked for one.
  target_compile_options(${target} PRIVATE -fno-sanitize=thread -fcf-protection=none)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

strain_add_explorer(strain_explore strain_engine)
add_library(strain::explore ALIAS strain_explore)
set_target_properties(strain_explore PROPERTIES EXPORT_NAME explore)

if(STRAIN_INSTALL)
  install(TARGETS strain_explore EXPORT StrainTargets)
  install(DIRECTORY include/ TYPE INCLUDE)
else()
  set_target_properties(strain_explore PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(STRAIN_BUILD_HARNESS)
  add_library(strain_sanitizer_options OBJECT options.cc)
  add_library(strain::sanitizer_options ALIAS strain_sanitizer_options)
  if(STRAIN_INSTALL)
    set_target_properties(strain_sanitizer_options PROPERTIES EXPORT_NAME sanitizer_options)
    install(TARGETS strain_sanitizer_options EXPORT StrainTargets
            OBJECTS DESTINATION ${CMAKE_INSTALL_LIBDIR}/strain)
  endif()

  strain_add_explorer(strain_explore_address strain_engine_address)
  strain_sanitize(strain_explore_address address)
  strain_add_explorer(strain_explore_thread strain_engine_thread)

  add_subdirectory(run/preload)
endif()
