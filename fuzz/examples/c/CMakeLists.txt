# Optional: a fuzz target with sanitizers and edge coverage. See docs/c-interface.md.
cmake_minimum_required(VERSION 3.25)
project(Tiny LANGUAGES C CXX)

add_library(tiny STATIC tiny.c)

find_package(Strain REQUIRED COMPONENTS adapter)
strain_add_adapter(fuzz_tiny SOURCES adapter.c LIBRARIES tiny)
