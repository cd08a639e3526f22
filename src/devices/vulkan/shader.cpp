#include "devices/vulkan/shader.h"

#include "core/fail.h"

namespace ingot::vulkan {
namespace {

constexpr std::string_view kDialect =
#include "glsl/dialect.glsl.inc"
    ;
constexpr std::string_view kFloat32 =
#include "glsl/float32.glsl.inc"
    ;
constexpr std::string_view kFloat64 =
#include "glsl/float64.glsl.inc"
    ;
constexpr std::string_view kMath =
#include "glsl/math.glsl.inc"
    ;

/// The macros that dialect.glsl reads.
std::string switches_of(const Features& features, const Shader& shader) {
  std::string text = "#version 460\n";
  const auto define = [&](std::string_view name, auto value) {
    text += fmt::format("#define {} {:d}\n", name, value);
  };
  define("SUBGROUP_SIZE", features.capabilities.subgroup_size);
  define("ROUNDS_FLOAT16", features.rounds_float16);
  define("UNROLLS_LOOPS", features.unrolls_loops);
  define("HAS_FLOAT64", shader.uses_float64);
  define("REREADS_MEMORY", shader.rereads_memory);
  define("USES_MATRICES", shader.uses_matrices);
  if (shader.uses_matrices) {
    define("MATRIX_ROWS", features.matrix.rows);
    define("MATRIX_COLUMNS", features.matrix.columns);
    define("MATRIX_DEPTH", features.matrix.depth);
  }
  return text;
}

/// Lays the workgroups out in rows that the device can dispatch, and returns the text of `block`.
std::string fold_grid(const Features& features, int64_t blocks, bool shapes_vary, codegen::Source& source,
                      Shader& shader) {
  constexpr int64_t kMaxGridHeight = 65535;
  const int64_t height = ceil_div(blocks, features.max_grid_width);
  if (height > kMaxGridHeight) fail_unsupported("vulkan: a kernel of {} workgroups is too large", blocks);
  shader.grid = {static_cast<uint32_t>(ceil_div(blocks, height)), static_cast<uint32_t>(height)};
  if (height == 1 && !shapes_vary) return "index_t(gl_WorkGroupID.x)";
  source.text.insert(0, fmt::format("  if (block >= {}) return;\n", source.number(blocks)));
  return "index_t(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)";
}

/// Decides where each argument travels, and writes the statements that fetch it.
class ArgumentWriter {
 public:
  ArgumentWriter(const Features& features, Shader& shader)
      : shader_(shader), most_pushed_(features.push_constant_bytes / sizeof(int64_t) - 1) {}

  void add(std::string_view type, const std::string& name, Argument argument, bool may_change = false) {
    std::string place = fmt::format("pushed[{}]", shader_.pushed.size());
    if (may_change || shader_.pushed.size() == most_pushed_) {
      place = fmt::format("Table(pushed[TABLE]).entries[{}]", shader_.tabled.size());
      shader_.tabled.push_back(argument);
    } else {
      shader_.pushed.push_back(argument);
    }
    statements_ += fmt::format("  const {0} {1} = {0}({2});\n", type, name, place);
  }

  /// Ends the list, and returns what must precede `main`.
  std::string finish() {
    std::string text;
    if (!shader_.tabled.empty()) {
      text = fmt::format("const int TABLE = {};\n", shader_.pushed.size());
      shader_.pushed.push_back({Argument::Kind::Table});
    }
    return text + fmt::format("layout(push_constant) uniform Pushed {{ u64 pushed[{}]; }};\n",
                              shader_.pushed.size());
  }
  const std::string& statements() const { return statements_; }

 private:
  Shader& shader_;
  std::size_t most_pushed_;
  std::string statements_;
};

}  // namespace

Shader write_shader(const Features& features, const codegen::Context& context, int kernel,
                    const codegen::Variant& variant, codegen::Specializer* specializer) {
  using schedule::Buffer;
  const schedule::KernelKind kind = context.plan.kernels[kernel].kind;
  codegen::Source source;
  codegen::Emitter emitter(context, context.plan.kernels[kernel], source);
  Shader shader;
  const std::string block = fold_grid(features, variant.write(emitter), context.shapes_vary, source, shader);
  const codegen::Specialized body =
      specializer != nullptr ? specializer->specialize(source, kernel) : codegen::specialize(source);

  ArgumentWriter arguments(features, shader);
  for (std::size_t i = 0; i < body.arguments.size(); ++i) {
    arguments.add("index_t", fmt::format("n{}", i), {Argument::Kind::Number, body.arguments[i]});
  }
  for (std::size_t i = 0; i < source.buffers.size(); ++i) {
    const Buffer::Kind home = context.plan.buffers[source.buffers[i]].kind;
    arguments.add("pointer", fmt::format("p{}", i), {Argument::Kind::Buffer, source.buffers[i]},
                  home == Buffer::Kind::Input || home == Buffer::Kind::Output);
  }
  if (source.reports_errors) arguments.add("pointer", "errors", {Argument::Kind::Errors});

  std::string& text = shader.text;
  text = fmt::format("// {}\n#define index_t {}\nlayout(local_size_x = {}) in;\n{}", variant.name,
                     source.wide_indices ? "i64" : "int", variant.threads, arguments.finish());
  for (const codegen::SharedArray& array : source.shared_arrays) {
    text += fmt::format("shared {} {}[{}];\n", array.type, array.name, array.count);
  }
  // The remainder changes nothing, but tells the driver's compiler the range.
  text += fmt::format(
      "void main() {{\n  const int thread = int(THREAD % {}u);\n  const index_t block = {};\n{}{}}}\n",
      variant.threads, block, arguments.statements(), body.text);

  shader.uses_float64 = text.find("double") != std::string::npos;
  shader.uses_matrices = text.find("coopMatMulAdd") != std::string::npos;
  shader.rereads_memory = kind == schedule::KernelKind::Sort || kind == schedule::KernelKind::Accumulate;
  shader.digest = Digest::of(switches_of(features, shader) + text);
  return shader;
}

std::string glsl_of(const Features& features, const Shader& shader) {
  std::string text = switches_of(features, shader);
  text.append(kDialect).append(kFloat32).append(kMath);
  if (shader.uses_float64) text.append(kFloat64).append(kMath);
  return text.append(codegen::common_prelude()).append(shader.text);
}

}  // namespace ingot::vulkan
