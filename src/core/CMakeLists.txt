if(WIN32)
  ingot_layer(core WITHOUT posix USES Threads::Threads shell32)
  # The macros of windows.h must not reach the other sources.
  set_source_files_properties(windows/files.cpp windows/process.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  ingot_layer(core WITHOUT windows USES Threads::Threads ${CMAKE_DL_LIBS})
endif()
target_include_directories(ingot_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
