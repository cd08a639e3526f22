# Installs the build, then builds examples/cpp against what was installed and runs it.
set(work ${BUILD}/package_test)
file(REMOVE_RECURSE ${work})

function(must expected)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(REGEX REPLACE "[ \n]+" " " words "${output}")
  if(NOT status EQUAL 0 OR NOT words MATCHES "${expected}")
    message(FATAL_ERROR "${ARGN} should succeed and say '${expected}':\n${output}")
  endif()
endfunction()

set(configure ${CMAKE_COMMAND} -GNinja -DCMAKE_PREFIX_PATH=${work}/prefix -DCMAKE_CXX_COMPILER=${COMPILER}
              -DCMAKE_CXX_FLAGS=${FLAGS})

must("ingot-config.cmake" ${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/prefix)
must("cpu" ${work}/prefix/bin/ingot devices)
must("written" ${configure} -S ${SOURCE}/examples/cpp -B ${work}/example)
must("Linking" ${CMAKE_COMMAND} --build ${work}/example)
must("bytes from .*, starting with" ${work}/example/run_program ${SOURCE}/tests/data/programs/mps/v1.4.1_cnn/model.pte)

file(WRITE ${work}/option.cmake [[
  include(${SOURCE}/cmake/Deprecation.cmake)
  ingot_deprecated_option(OLD 0.1 NEW)
  message("NEW is ${NEW}")
]])
must("OLD is deprecated since Ingot 0.1; use NEW.*NEW is ON" ${CMAKE_COMMAND} -DSOURCE=${SOURCE} -DOLD=ON
     -P ${work}/option.cmake)

execute_process(COMMAND ${configure} -S ${SOURCE} -B ${work}/bare -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON
                        -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON OUTPUT_QUIET ERROR_VARIABLE refusal)
if(NOT refusal MATCHES "apt-get install libfmt-dev libhwy-dev\n.*brew install fmt highway\n")
  message(FATAL_ERROR "Configuring should name every missing package:\n${refusal}")
endif()

file(GLOB_RECURSE delegate ${work}/prefix/*ingot_executorch*)
if(delegate)
  file(WRITE ${work}/old/main.cpp "int main() {}\n")
  file(WRITE ${work}/old/CMakeLists.txt [[
    cmake_minimum_required(VERSION 3.22)
    project(old LANGUAGES CXX)
    find_package(ingot REQUIRED)
    add_executable(old main.cpp)
    target_link_libraries(old PRIVATE mpsdelegate)
  ]])
  must("mpsdelegate is deprecated since Ingot 0.1; use ingot::executorch"
       ${configure} -S ${work}/old -B ${work}/old/build)
  must("Linking" ${CMAKE_COMMAND} --build ${work}/old/build)
  must("libingot_executorch.*libexecutorch" ldd ${work}/old/build/old)
endif()

file(REMOVE_RECURSE ${work})
