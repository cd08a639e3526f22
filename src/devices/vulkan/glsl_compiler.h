#pragma once

#include <functional>
#include <string>

namespace ingot::vulkan {

struct Compilation {
  std::string spirv;  // empty if it failed
  std::string errors;
};

/// Compiles a compute shader for Vulkan 1.2, on any thread. It optimises nothing: every driver does that
/// itself, and spirv-opt assumes that there is no NaN.
using GlslCompiler = std::function<Compilation(const std::string& text)>;

/// The shaderc library at `path`, or the system's if that is empty. Null if it does not load, and `failure`
/// says why.
GlslCompiler open_shaderc(const std::string& path, std::string& failure);
/// Null in a build without glslang.
GlslCompiler linked_glslang();

}  // namespace ingot::vulkan
