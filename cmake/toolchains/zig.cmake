# For Apple's systems, with the clang and libc++ of the `zig` on the PATH. A preset sets ZIG_TARGET.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
find_program(ZIG zig REQUIRED)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
set(CMAKE_C_COMPILER ${ZIG} cc)
set(CMAKE_CXX_COMPILER ${ZIG} c++)

# Unasked, zig adds debug information, and at -O0 UndefinedBehaviorSanitizer.
set(flags "-target ${ZIG_TARGET} -g0 -fno-sanitize=all -Wno-nullability-completeness")
if(ZIG_TARGET MATCHES "-ios")
  get_filename_component(folder ${ZIG} REALPATH)
  get_filename_component(folder ${folder} DIRECTORY)
  # Zig has Apple's headers, but offers them only for macOS. The A11 is the oldest that runs iOS 16.
  string(APPEND flags " -mcpu=apple_a11 -idirafter ${folder}/lib/libc/include/any-darwin-any")
endif()

foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT ${flags})
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "<CMAKE_COMMAND> -E rm -f <TARGET>" "${ZIG} ar qcs <TARGET> <OBJECTS>")
  # A link would first build libc++, for minutes.
  set(CMAKE_${language}_COMPILER_ID_FLAGS_ALWAYS -c)
endforeach()
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
# CMake insists on one, and never runs it.
set(CMAKE_INSTALL_NAME_TOOL ${CMAKE_COMMAND})
