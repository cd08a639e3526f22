# Libraries that answer like NVIDIA's about versions and hardware, and do no work. Each has a folder of its own.
function(stand_in name folder file)
  add_library(stand_in_${name} MODULE ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file} UNITY_BUILD OFF
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand_ins/${folder})
  # A program that is not sanitized loads them too.
  target_compile_options(stand_in_${name} PRIVATE -O0 -fno-sanitize=all)
  add_dependencies(drivers_tests stand_in_${name})
endfunction()

# Whatever else Ingot looks up in the driver answers "not supported".
set(lookups ${PROJECT_SOURCE_DIR}/src/devices/cuda/driver.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${lookups})
file(READ ${lookups} text)
string(REGEX MATCHALL "\"cu[A-Z][A-Za-z0-9_]*\"" names "${text}")
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE "\"(.*)\"" "extern \"C\" [[gnu::weak]] int \\1() { return 801@end@ }\n")
list(JOIN names "" stubs)
string(REPLACE "@end@" ";" stubs "${stubs}")
file(CONFIGURE OUTPUT unsupported.cpp CONTENT "// NOLINTBEGIN\n@stubs@// NOLINTEND\n" @ONLY)
stand_in(driver driver libcuda.so.1 driver.cpp ${CMAKE_CURRENT_BINARY_DIR}/unsupported.cpp)

function(stand_in_nvrtc major minor architectures)
  stand_in(nvrtc_${major}_${minor} nvrtc-${major}.${minor} libnvrtc.so.${major} nvrtc.cpp)
  target_compile_definitions(stand_in_nvrtc_${major}_${minor} PRIVATE MAJOR=${major} MINOR=${minor}
                             ARCHITECTURES=${architectures})
endfunction()
stand_in_nvrtc(12 4 50,61,70,75,80,86,90)
stand_in_nvrtc(12 9 50,61,70,75,80,86,90,100,120)
stand_in_nvrtc(13 0 75,80,86,90,100,120)
# For an architecture that does not exist, so that no NVRTC which is really installed can take its place.
stand_in_nvrtc(12 99 99)
