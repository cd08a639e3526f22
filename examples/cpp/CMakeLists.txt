# A project of its own, which uses an installed Ingot.
cmake_minimum_required(VERSION 3.22)
project(run_program LANGUAGES CXX)

find_package(ingot 0.1 REQUIRED)

add_executable(run_program run_program.cpp)
target_link_libraries(run_program PRIVATE ingot::ingot)

add_executable(generate generate.cpp)
target_link_libraries(generate PRIVATE ingot::ingot)
