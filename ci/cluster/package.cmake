# Makes <build>/package a package for find_package(Strain), through which `ci/oss-fuzz --project` gives
# a project the harness. Installing would first build the engine and the command, which it does not use.
include(CMakePackageConfigHelpers)

set(cluster_package ${PROJECT_BINARY_DIR}/package)
export(EXPORT StrainTargets NAMESPACE strain:: FILE ${cluster_package}/StrainTargets.cmake)
configure_file(${CMAKE_CURRENT_LIST_DIR}/StrainConfig.cmake.in ${cluster_package}/StrainConfig.cmake @ONLY)
write_basic_package_version_file(${cluster_package}/StrainConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)

add_custom_target(strain_adapter_libraries)
add_dependencies(strain_adapter_libraries
                 strain_worker strain_programs strain_foreign strain_sanitizer_options)
