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

# The C interface, as a program in another language meets it.
file(GLOB_RECURSE library ${work}/prefix/*/libingot_c.so)
get_filename_component(libraries "${library}" DIRECTORY)
set(header ${work}/prefix/include/ingot_c.h)
file(READ ${header} text)
string(REGEX MATCHALL "INGOT_API [a-z_* ]+[ \n]+ingot_[a-z_]+\\(" declared "${text}")
list(TRANSFORM declared REPLACE ".*(ingot_[a-z_]+)\\($" "\\1")
list(SORT declared)
execute_process(COMMAND nm --dynamic --defined-only --just-symbols ${library} OUTPUT_VARIABLE exported)
string(REGEX MATCHALL "[^\n]+" exported "${exported}")
list(SORT exported)
if(NOT exported STREQUAL declared)
  message(FATAL_ERROR "The library should export\n${declared}\nbut exports\n${exported}")
endif()

set(ENV{PKG_CONFIG_PATH} ${libraries}/pkgconfig)
execute_process(COMMAND pkg-config --cflags --libs ingot OUTPUT_VARIABLE words)
separate_arguments(words UNIX_COMMAND "${FLAGS} ${words}")
must("" cc -std=c99 -pedantic -Wall -Wextra -Werror ${SOURCE}/examples/c/run_program.c ${words} -Wl,-rpath,${libraries}
     -o ${work}/run_program)
must("shape 2 5, starting with" ${work}/run_program ${SOURCE}/tests/data/programs/mps/v1.4.1_cnn/model.pte)

set(environment)
if(FLAGS MATCHES "-fsanitize=address")
  execute_process(COMMAND ${COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  # Python itself leaks at exit, and does not link the C++ library, whose exceptions the sanitizer must see.
  set(environment "LD_PRELOAD=${runtime} libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0)
endif()
execute_process(COMMAND python3 -c "import sys; print(sys.executable, end='')" OUTPUT_VARIABLE python)
must("result .2.0, 4.0, 6.0, 8.0.* functions take null" ${CMAKE_COMMAND} -E env ${environment} ${python}
     ${SOURCE}/tests/c_interface/through_ctypes.py ${library} ${header} ${SOURCE}/tests/data/programs/ingot/v2/model.pte)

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
