# Takes the place of Dependencies.cmake where the system has no libraries for the target. The sources are those of
# Debian 13, whose archive has them all in one place. FETCHCONTENT_BASE_DIR lets several builds share one download.
include(FetchContent)
enable_language(C)
find_package(Threads REQUIRED)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

macro(ingot_fetch name archive sha256)
  # A folder that does not exist, so that only the few sources named below are built.
  FetchContent_Declare(${name} URL https://deb.debian.org/debian/pool/main/${archive} URL_HASH SHA256=${sha256}
                       SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
endmacro()

function(ingot_headers target folder)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${folder})
endfunction()

ingot_fetch(cli11 c/cli11/cli11_2.4.1+ds.orig.tar.xz 0b8fbf2398875f15f30a675c7f412123a2aaa38df2863e991de72004fd5f1292)
ingot_fetch(deflate libd/libdeflate/libdeflate_1.23.orig.tar.gz 1ab18349b9fb0ce8a0ca4116bded725be7dcbfa709e19f6f983d99df1fb8b25f)
ingot_fetch(flatbuffers f/flatbuffers/flatbuffers_23.5.26+dfsg.orig.tar.xz 0d309fd2c47bbbebd450e68d1419c336d53d1b8f5ce47e1f1f7f28f452fc6f3b)
ingot_fetch(fmt f/fmtlib/fmtlib_10.1.1+ds1.orig.tar.gz 7000f214d2628f04174822f8048c573f1608194408d7931121595a03f1c18a17)
ingot_fetch(highway h/highway/highway_1.2.0.orig.tar.gz 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
ingot_fetch(json n/nlohmann-json3/nlohmann-json3_3.11.3.orig.tar.gz 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
ingot_fetch(pcre2 p/pcre2/pcre2_10.46.orig.tar.gz 8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07)
ingot_fetch(utf8proc u/utf8proc/utf8proc_2.9.0.orig.tar.gz 18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1)
ingot_fetch(xxhash x/xxhash/xxhash_0.8.3.orig.tar.gz aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80)

ingot_headers(CLI11::CLI11 ${cli11_SOURCE_DIR}/include)
ingot_headers(fmt::fmt ${fmt_SOURCE_DIR}/include)
# Clang 20 and later reject this release's checks of its own format strings.
target_compile_definitions(fmt::fmt INTERFACE FMT_CONSTEVAL=)
ingot_headers(hwy::hwy ${highway_SOURCE_DIR})
ingot_headers(nlohmann_json::nlohmann_json ${json_SOURCE_DIR}/include)
set(DEFLATE_INCLUDE_DIR ${deflate_SOURCE_DIR})
set(DEFLATE_LIBRARY "")
set(FLATBUFFERS_INCLUDE_DIR ${flatbuffers_SOURCE_DIR}/include)
set(PCRE2_INCLUDE_DIR ${PROJECT_BINARY_DIR}/fetched/pcre2)
set(PCRE2_LIBRARY "")
set(UTF8PROC_INCLUDE_DIR ${utf8proc_SOURCE_DIR})
set(UTF8PROC_LIBRARY "")
set(XXHASH_INCLUDE_DIR ${xxhash_SOURCE_DIR})

# These become part of the library `ingot`, so that one archive is all that an application links.
file(GLOB deflate_sources ${deflate_SOURCE_DIR}/lib/*/cpu_features.c)
add_library(ingot_fetched OBJECT ${deflate_sources} ${deflate_SOURCE_DIR}/lib/crc32.c ${deflate_SOURCE_DIR}/lib/utils.c
            ${deflate_SOURCE_DIR}/lib/deflate_decompress.c ${fmt_SOURCE_DIR}/src/format.cc
            ${highway_SOURCE_DIR}/hwy/abort.cc ${highway_SOURCE_DIR}/hwy/per_target.cc ${highway_SOURCE_DIR}/hwy/targets.cc)
target_link_libraries(ingot_fetched PRIVATE fmt::fmt hwy::hwy)
target_compile_options(ingot_fetched PRIVATE -w)
set_target_properties(ingot_fetched PROPERTIES UNITY_BUILD OFF)

configure_file(${pcre2_SOURCE_DIR}/src/config.h.generic ${PCRE2_INCLUDE_DIR}/config.h COPYONLY)
configure_file(${pcre2_SOURCE_DIR}/src/pcre2.h.generic ${PCRE2_INCLUDE_DIR}/pcre2.h COPYONLY)
configure_file(${pcre2_SOURCE_DIR}/src/pcre2_chartables.c.dist ${PCRE2_INCLUDE_DIR}/pcre2_chartables.c COPYONLY)
set(pcre2_sources auto_possess chkdint compile compile_class context error extuni find_bracket match match_data newline
                  ord2utf pattern_info script_run string_utils study tables ucd valid_utf xclass)
list(TRANSFORM pcre2_sources REPLACE ".+" "${pcre2_SOURCE_DIR}/src/pcre2_\\0.c")
set(text_sources ${pcre2_sources} ${PCRE2_INCLUDE_DIR}/pcre2_chartables.c ${utf8proc_SOURCE_DIR}/utf8proc.c)
target_sources(ingot_fetched PRIVATE ${text_sources})
set_source_files_properties(${text_sources} PROPERTIES
  COMPILE_DEFINITIONS "HAVE_CONFIG_H;PCRE2_CODE_UNIT_WIDTH=8;PCRE2_STATIC;SUPPORT_PCRE2_8;SUPPORT_UNICODE;UTF8PROC_STATIC"
  INCLUDE_DIRECTORIES "${PCRE2_INCLUDE_DIR};${pcre2_SOURCE_DIR}/src")

if(INGOT_WITH_VULKAN)
  ingot_fetch(vulkan v/vulkan-loader/vulkan-loader_1.4.309.0.orig.tar.xz 6e37284e5c8ef5f06cef273cc207f0b31cb3b63c1ea2875639e843b01da4e6d7)
  set(VULKAN_INCLUDE_DIR ${vulkan_SOURCE_DIR}/vulkan-headers/include CACHE PATH "")
endif()

if(INGOT_WITH_VULKAN AND INGOT_LINK_GLSLANG)
  ingot_fetch(glslang g/glslang/glslang_15.1.0+1.4.309.0.orig.tar.gz 180f17ea51e6b71bf57b9e0fea78ba3ecd76e3ec8e4c91f0771b922eb22bf4b2)
  foreach(part BUILD_EXTERNAL ENABLE_GLSLANG_BINARIES ENABLE_HLSL ENABLE_OPT ENABLE_SPVREMAPPER GLSLANG_ENABLE_INSTALL GLSLANG_TESTS)
    set(${part} OFF CACHE BOOL "" FORCE)
  endforeach()
  add_subdirectory(${glslang_SOURCE_DIR} ${PROJECT_BINARY_DIR}/glslang EXCLUDE_FROM_ALL)
  set_target_properties(glslang PROPERTIES UNITY_BUILD OFF COMPILE_OPTIONS -w)
  # Where an installed glslang has them.
  file(COPY ${glslang_SOURCE_DIR}/SPIRV DESTINATION ${PROJECT_BINARY_DIR}/fetched/glslang FILES_MATCHING PATTERN *.h)
  target_include_directories(glslang INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/fetched>)
endif()

if(INGOT_BUILD_TESTS)
  ingot_fetch(gtest g/googletest/googletest_1.16.0.orig.tar.gz 2f54382b5d13d6cd0be2afc524f1e510d37f8ba78c2d439c5bea64ef37e30d01)
  set(INSTALL_GTEST OFF)
  add_subdirectory(${gtest_SOURCE_DIR} ${PROJECT_BINARY_DIR}/gtest EXCLUDE_FROM_ALL)
  set_target_properties(gtest gtest_main gmock PROPERTIES COMPILE_OPTIONS "-O0;-w")
endif()
