# Puts the licences of the libraries that are built into a wheel's binaries, or copied beside them, into the wheel.
set(destination ingot/licenses)

foreach(package glslang-dev libcli11-dev libdeflate-dev libflatbuffers-dev libfmt-dev libhwy-dev libpcre2-dev
                libutf8proc-dev libvulkan-dev libxxhash-dev nlohmann-json3-dev spirv-tools)
  # Debian and Ubuntu keep them here. A wheel that is built elsewhere is for that machine alone.
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${destination} RENAME ${package}.txt
          COMPONENT python OPTIONAL)
endforeach()

file(GLOB nanobind_licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
if(nanobind_licence)
  install(FILES ${nanobind_licence} DESTINATION ${destination} RENAME nanobind.txt COMPONENT python)
endif()
# nanobind's hash map has its licence only at the top of its header.
install(FILES ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_growth_policy.h DESTINATION ${destination}
        RENAME robin-map.txt COMPONENT python OPTIONAL)
