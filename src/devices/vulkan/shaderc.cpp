#include <cstdint>
#include <memory>
#include <vector>

#include "core/fail.h"
#include "core/os.h"
#include "devices/vulkan/glsl_compiler.h"

namespace ingot::vulkan {
namespace {

/// The part of shaderc's C interface that is used.
struct Shaderc {
  void* (*new_compiler)();
  void* (*new_options)();
  void (*set_target)(void* options, int environment, std::uint32_t version);
  void* (*compile)(void* compiler, const char* text, std::size_t size, int kind, const char* file,
                   const char* entry_point, void* options);
  std::size_t (*length)(void* result);
  const char* (*bytes)(void* result);
  const char* (*errors)(void* result);
  void (*release)(void* result);

  explicit Shaderc(const os::Library& library) {
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(library.symbol(name));
      if (function == nullptr) fail_device("the shaderc library lacks {}; check INGOT_SHADERC", name);
    };
    find(new_compiler, "shaderc_compiler_initialize");
    find(new_options, "shaderc_compile_options_initialize");
    find(set_target, "shaderc_compile_options_set_target_env");
    find(compile, "shaderc_compile_into_spv");
    find(length, "shaderc_result_get_length");
    find(bytes, "shaderc_result_get_bytes");
    find(errors, "shaderc_result_get_error_message");
    find(release, "shaderc_result_release");
  }
};

}  // namespace

GlslCompiler open_shaderc(const std::string& path, std::string& failure) {
  constexpr int kVulkan = 0;
  constexpr std::uint32_t kVersion12 = 1U << 22 | 2U << 12;
  constexpr int kComputeShader = 2;
#ifdef _WIN32
  const std::vector<std::string> usual{"shaderc_shared.dll"};
#else
  const std::vector<std::string> usual{"libshaderc_shared.so.1",
                                       "libshaderc.so.1",
                                       "libshaderc_shared.so",
                                       "libshaderc_shared.1.dylib",
                                       "/opt/homebrew/lib/libshaderc_shared.1.dylib",
                                       "/usr/local/lib/libshaderc_shared.1.dylib"};
#endif
  const std::optional<os::Library> library =
      os::Library::open(path.empty() ? usual : std::vector{path}, failure);
  if (!library) return nullptr;
  const Shaderc shaderc(*library);
  void* const compiler = shaderc.new_compiler();
  void* const options = shaderc.new_options();
  shaderc.set_target(options, kVulkan, kVersion12);
  return [=](const std::string& text) -> Compilation {
    const std::unique_ptr<void, void (*)(void*)> result(
        shaderc.compile(compiler, text.data(), text.size(), kComputeShader, "kernel", "main", options),
        shaderc.release);
    if (!result) return {.errors = "out of memory"};
    const std::size_t length = shaderc.length(result.get());
    if (length == 0) return {.errors = shaderc.errors(result.get())};
    return {.spirv = {shaderc.bytes(result.get()), length}};
  };
}

}  // namespace ingot::vulkan
