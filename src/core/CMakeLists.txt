ingot_layer(core USES Threads::Threads ${CMAKE_DL_LIBS})
