add_executable(export_passing passing.cc)
target_link_libraries(export_passing PRIVATE strain_campaign)
target_compile_options(export_passing PRIVATE -O0)
