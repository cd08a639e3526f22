# Defines ingot::ingot and, if they were built, the C interface ingot::c and the ExecuTorch delegate ingot::executorch.
include(CMakeFindDependencyMacro)

# The library is static, so its users link what it uses.
find_dependency(fmt)
find_dependency(hwy CONFIG)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/ingot-targets.cmake)

if(TARGET ingot::executorch)
  include(${CMAKE_CURRENT_LIST_DIR}/Deprecation.cmake)
  ingot_deprecated_target(mpsdelegate 0.1 ingot::executorch)
endif()
