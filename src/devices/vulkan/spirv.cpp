#include "devices/vulkan/spirv.h"

#include <cstring>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/os.h"
#include "core/switches.h"
#include "devices/vulkan/glsl_compiler.h"
#include "devices/vulkan/spirv_edits.h"

namespace ingot::vulkan {
namespace {

/// The system's comes first, as it may be newer than the one that was built in.
GlslCompiler find_compiler() {
  const std::string chosen = os::environment("INGOT_SHADERC");
  std::string failure;
  GlslCompiler found = open_shaderc(chosen, failure);
  if (!found && chosen.empty()) found = linked_glslang();
  if (!found)
    fail_device("no shader compiler ({}); install shaderc, or set INGOT_SHADERC to its library", failure);
  return found;
}

const GlslCompiler& glsl_compiler() {
  static const auto* const compiler = new GlslCompiler(find_compiler());
  return *compiler;
}

}  // namespace

void require_shader_compiler() { glsl_compiler(); }

std::vector<std::uint32_t> compile_glsl(const std::string& text, const Features& features,
                                        const gpu::Needs& needs) {
  constexpr std::string_view kShelf = "spirv";
  const Digest key = Digest::of(text);
  if (is_dumping()) dump(key.hex() + ".comp", text);
  std::optional<std::string> bytes = disk_cache::find(kShelf, key);
  if (!bytes) {
    Compilation outcome = glsl_compiler()(text);
    if (outcome.spirv.empty()) {
      fail_device(
          "vulkan: a generated shader does not compile; please report this, with what INGOT_DUMP "
          "writes:\n{}",
          outcome.errors);
    }
    bytes = std::move(outcome.spirv);
    disk_cache::put(kShelf, key, *bytes);
  }
  std::vector<std::uint32_t> words(bytes->size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), bytes->data(), words.size() * sizeof(std::uint32_t));
  add_float_controls(words, features);
  if (needs.matrices) declare_matrices(words, *features.matrices, needs.bfloat16_matrices);
  if (is_dumping()) {
    dump(key.hex() + ".spv",
         {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::uint32_t)});
  }
  return words;
}

}  // namespace ingot::vulkan
