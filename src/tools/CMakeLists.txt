find_package(nlohmann_json REQUIRED)

ingot_layer(tools)
ingot_embed(ingot_tools page/page.html page/page.css page/page.js)
target_link_libraries(ingot_tools PRIVATE nlohmann_json::nlohmann_json)
# Their time goes into the layers below, and optimising the JSON library takes long.
target_compile_options(ingot_tools PRIVATE -O1)
