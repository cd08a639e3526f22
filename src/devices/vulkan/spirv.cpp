#include "devices/vulkan/spirv.h"

#include <cstring>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/os.h"
#include "core/switches.h"
#include "devices/vulkan/glsl_compiler.h"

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

/// Declares how floats behave, which GLSL has no words for.
void add_float_controls(std::vector<std::uint32_t>& words, const Features& features) {
  struct Control {
    std::uint32_t capability;
    std::uint32_t mode;
  };
  constexpr Control kDenormPreserve{4464, 4459};
  constexpr Control kSignedZeroInfNanPreserve{4466, 4461};
  constexpr Control kRoundingModeRte{4467, 4462};
  constexpr std::uint32_t kOpExecutionMode = 16;
  constexpr std::uint32_t kOpCapability = 17;
  constexpr std::ptrdiff_t kHeaderWords = 5;

  // The workgroup size is an execution mode, so there is one to stand beside.
  auto first_mode = words.begin() + kHeaderWords;
  while ((*first_mode & 0xffffU) != kOpExecutionMode) first_mode += *first_mode >> 16;
  const std::uint32_t entry_point = first_mode[1];
  std::vector<std::uint32_t> capabilities;
  std::vector<std::uint32_t> modes;
  const auto add = [&](Control control, std::uint32_t width) {
    capabilities.insert(capabilities.end(), {2U << 16 | kOpCapability, control.capability});
    modes.insert(modes.end(), {4U << 16 | kOpExecutionMode, entry_point, control.mode, width});
  };
  for (const int width : {16, 32, 64}) {
    if ((features.nan_preserving_widths & width) != 0) add(kSignedZeroInfNanPreserve, width);
  }
  if (features.rounds_float16) {
    add(kRoundingModeRte, 16);
    add(kDenormPreserve, 16);
  }
  words.insert(first_mode, modes.begin(), modes.end());
  words.insert(words.begin() + kHeaderWords, capabilities.begin(), capabilities.end());
}

}  // namespace

void require_shader_compiler() { glsl_compiler(); }

bool compiles_cooperative_matrices() {
  const std::string probe = "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n";
  return !glsl_compiler()(probe).spirv.empty();
}

std::vector<std::uint32_t> compile_glsl(const std::string& text, const Features& features) {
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
  if (is_dumping()) {
    dump(key.hex() + ".spv",
         {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::uint32_t)});
  }
  return words;
}

}  // namespace ingot::vulkan
