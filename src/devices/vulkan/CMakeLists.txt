# Only the headers: the loader is opened at run time.
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
if(NOT VULKAN_INCLUDE_DIR)
  message(WARNING "Building without the vulkan device: it needs the headers of Vulkan 1.3")
  return()
endif()

# Which archives make up glslang depends on its version, and several distributions ship its CMake package broken.
find_library(GLSLANG_ARCHIVE libglslang.a HINTS $ENV{VULKAN_SDK}/lib)
set(glslang_archives)
if(INGOT_LINK_GLSLANG AND INGOT_FETCH_DEPENDENCIES)
  set(glslang_archives glslang-default-resource-limits glslang)
elseif(INGOT_LINK_GLSLANG AND GLSLANG_ARCHIVE)
  get_filename_component(folder ${GLSLANG_ARCHIVE} DIRECTORY)
  foreach(name glslang-default-resource-limits SPIRV glslang MachineIndependent GenericCodeGen OGLCompiler
               OSDependent SPIRV-Tools-opt SPIRV-Tools)
    if(EXISTS ${folder}/lib${name}.a)
      list(APPEND glslang_archives ${folder}/lib${name}.a)
    endif()
  endforeach()
endif()
if(glslang_archives)
  set_source_files_properties(glslang.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_HAS_GLSLANG)
endif()

ingot_layer(vulkan USES ${glslang_archives})
target_include_directories(ingot_vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
ingot_embed(ingot_vulkan glsl/dialect.glsl glsl/float64.glsl glsl/matrices.glsl)

# glslang is built without the type information that this check of UndefinedBehaviorSanitizer refers to.
set_property(SOURCE glslang.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=vptr)
