ingot_layer(core USES Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ingot_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
