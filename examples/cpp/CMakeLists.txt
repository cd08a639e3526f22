# A project of its own, which uses an installed Ingot.
cmake_minimum_required(VERSION 3.22)
project(run_program LANGUAGES CXX)

find_package(ingot 0.1 REQUIRED)

add_executable(run_program run_program.cpp)
target_link_libraries(run_program PRIVATE ingot::ingot)

find_path(SENTENCEPIECE_HEADERS sentencepiece_processor.h)
find_library(SENTENCEPIECE_LIBRARY sentencepiece)
if(SENTENCEPIECE_HEADERS AND SENTENCEPIECE_LIBRARY)
  add_executable(generate generate.cpp)
  target_include_directories(generate PRIVATE ${SENTENCEPIECE_HEADERS})
  target_link_libraries(generate PRIVATE ingot::ingot ${SENTENCEPIECE_LIBRARY})
else()
  message(STATUS "generate is left out: it needs SentencePiece (libsentencepiece-dev)")
endif()
