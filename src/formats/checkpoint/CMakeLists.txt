ingot_layer(checkpoint USES ${DEFLATE_LIBRARY})
target_include_directories(ingot_checkpoint SYSTEM PRIVATE ${DEFLATE_INCLUDE_DIR})
target_link_libraries(ingot_checkpoint PRIVATE nlohmann_json::nlohmann_json)
