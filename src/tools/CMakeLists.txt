ingot_layer(tools)
ingot_embed(ingot_tools page/page.html page/page.css page/page.js)
target_link_libraries(ingot_tools PRIVATE nlohmann_json::nlohmann_json)
