if(NOT TARGET GTest::gtest)
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
                            INGOT_PROJECT_DIR="${PROJECT_SOURCE_DIR}" SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(test_support PUBLIC ingot fmt::fmt GTest::gtest GTest::gmock)

# Each folder with *_test.cpp files is one program.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS folders)
  file(GLOB tests CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(tests)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_executable(${folder}_tests ${sources})
    target_link_libraries(${folder}_tests PRIVATE test_support GTest::gtest_main)
    # The time goes into the library; optimising the tests themselves would only slow the build.
    target_compile_options(${folder}_tests PRIVATE -O0)
    gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  endif()
endforeach()

# scripts/test-platforms builds only some of the programs above, and runs them itself.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

# Kernels are cut and joined in other ways when threads abound.
add_test(NAME Cpu.AgreesOnSixteenThreads COMMAND cpu_tests --gtest_filter=*Products*:*Interpreter/Best)
set_tests_properties(Cpu.AgreesOnSixteenThreads PROPERTIES ENVIRONMENT INGOT_THREADS=16)

add_subdirectory(drivers/stand_ins)
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(metal/stand_in)
endif()
add_executable(start_programs large/counted/start_programs.cpp)
target_link_libraries(start_programs PRIVATE ingot fmt::fmt)
target_include_directories(start_programs PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_dependencies(large_tests start_programs)

foreach(program cli_tests drivers_tests large_tests metal_tests stress_tests)
  target_compile_definitions(${program} PRIVATE INGOT_PROGRAMS_DIR="${PROJECT_BINARY_DIR}")
  add_dependencies(${program} ingot_cli)
endforeach()
add_dependencies(cli_tests mps_executor_runner)

add_test(NAME Package.InstallsAndServesTheExample
         COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                 -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS_RELEASE}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/package_test.cmake)
