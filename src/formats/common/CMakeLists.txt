ingot_layer(formats_common)
target_include_directories(ingot_formats_common SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
# A host such as ExecuTorch has another release of FlatBuffers, whose inline functions the linker would mix with these.
target_compile_definitions(ingot_formats_common PRIVATE flatbuffers=ingot_flatbuffers)
