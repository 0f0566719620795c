# A project outside Strain. It takes Strain from a git URL if given one, and else from a package.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

if(STRAIN_URL)
  include(FetchContent)
  FetchContent_Declare(Strain GIT_REPOSITORY ${STRAIN_URL} GIT_TAG main)
  FetchContent_MakeAvailable(Strain)
else()
  find_package(Strain 0.1 REQUIRED)
endif()

add_executable(fit fit.cc)
target_link_libraries(fit PRIVATE strain::engine)

find_package(GTest)
if(GTest_FOUND)
  add_executable(account_test account_test.cc)
  target_link_libraries(account_test PRIVATE strain::explore GTest::gtest_main)
endif()

foreach(source IN LISTS KERNEL_TESTS)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE strain::check GTest::gtest_main)
endforeach()
