# An engine of three libraries, of which the adapter names only the outermost.
cmake_minimum_required(VERSION 3.25)
project(Layered LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(SANITIZER address CACHE STRING "")
find_package(Strain REQUIRED COMPONENTS adapter)

add_library(layered SHARED layered.cc)
strain_add_adapter(fuzz_layered SOURCES adapter.cc LIBRARIES layered SANITIZER ${SANITIZER})

add_library(kernels OBJECT kernels.cc)
add_library(backend STATIC $<TARGET_OBJECTS:kernels>)
add_library(layered::backend ALIAS backend)
target_link_libraries(layered PRIVATE $<BUILD_INTERFACE:layered::backend>)
