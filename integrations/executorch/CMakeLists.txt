set(sources backend.cpp delegate.cpp)

if(TARGET executorch_core)
  # A parent project has added ExecuTorch's source tree. Like the backends there, the delegate is an archive that is
  # linked whole, so that it registers with the application's one copy of the runtime.
  add_library(ingot_executorch STATIC ${sources})
  target_link_libraries(ingot_executorch PRIVATE $<IF:$<TARGET_EXISTS:executorch_shared>,executorch_shared,executorch_core>)
  target_include_directories(ingot_executorch SYSTEM PRIVATE $<TARGET_PROPERTY:executorch_core,INTERFACE_INCLUDE_DIRECTORIES>)
  executorch_target_link_options_shared_lib(ingot_executorch)
else()
  include(Installed.cmake)
endif()

add_library(ingot::executorch ALIAS ingot_executorch)
target_link_libraries(ingot_executorch PRIVATE ingot fmt::fmt)
ingot_deprecated_target(mpsdelegate 0.1 ingot::executorch)
