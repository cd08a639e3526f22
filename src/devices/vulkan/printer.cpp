#include "devices/vulkan/printer.h"

#include <fmt/format.h>

#include "gpu/code/printer.h"

namespace ingot::vulkan {
namespace {

using gpu::Node;
using gpu::Op;
using gpu::Type;

constexpr std::string_view kDialect =
#include "glsl/dialect.glsl.inc"
    ;
constexpr std::string_view kFloat64 =
#include "glsl/float64.glsl.inc"
    ;
constexpr std::string_view kMatrices =
#include "glsl/matrices.glsl.inc"
    ;

bool multiplies_or_divides(const Node& node) {
  return node.op == Op::Multiply || node.op == Op::Divide ||
         (node.op == Op::Binary && static_cast<ir::ElementOp>(node.immediate) == ir::ElementOp::Div);
}

class GlslPrinter final : public gpu::Printer {
 public:
  GlslPrinter(const Features& features, const gpu::Code& code) : Printer(code), features_(features) {}

  std::string shader(const gpu::Needs& needs) const {
    const std::vector<gpu::Parameter> parameters = parameters_of(code_, needs);
    const ParameterPlaces places(features_, parameters);
    const int threads = code_.geometry.threads;
    std::string text = fmt::format(
        "layout(local_size_x = {}) in;\nlayout(push_constant) uniform Pushed {{ u64 pushed[{}]; }};\n",
        threads, places.pushed.size() + (places.tabled.empty() ? 0 : 1));
    // It keeps kernels apart that differ only in their prelude.
    if (needs.bfloat16_matrices) text += "// multiplies bfloat16\n";
    for (std::size_t slot = 0; slot < code_.variables.size(); ++slot) {
      const gpu::Variable& array = code_.variables[slot];
      if (array.kind == gpu::Variable::Kind::Shared)
        text += fmt::format("shared {} {}[{}];\n", type_name(array.type), variable_name(slot), array.count);
    }
    // The remainder changes nothing, but tells the driver's compiler the range.
    text += fmt::format("void main() {{\n  const int thread_id = int(THREAD % {}u);\n", threads);
    if (needs.subgroups) text += "  const int subgroup_id = int(gl_SubgroupID);\n";
    text += fmt::format("  const {0} workgroup_id = {0}({1}gl_WorkGroupID.x);\n", type_name(Type::Index),
                        code_.is_folded ? "gl_WorkGroupID.y * gl_NumWorkGroups.x + " : "");
    const auto fetch = [&](std::size_t position, const std::string& place) {
      text += fmt::format("  const {0} {1} = {0}({2});\n", parameter_type(parameters[position]),
                          parameter_name(parameters[position]), place);
    };
    for (std::size_t i = 0; i < places.pushed.size(); ++i)
      fetch(places.pushed[i], fmt::format("pushed[{}]", i));
    for (std::size_t i = 0; i < places.tabled.size(); ++i)
      fetch(places.tabled[i], fmt::format("Table(pushed[{}]).entries[{}]", places.pushed.size(), i));
    return text + statements() + "}\n";
  }

 private:
  std::string_view hint(gpu::Unrolling unrolling) const override {
    return unrolling == gpu::Unrolling::Whole  ? "UNROLL "
           : unrolling == gpu::Unrolling::None ? "[[dont_unroll]] "
                                               : "";
  }

  std::string text_of(const Node& node) const override {
    if (features_.hides_factors && is_real(node.type) && multiplies_or_divides(node)) {
      const std::string a = call_of("hidden", node, 0);
      const std::string b = call_of("hidden", node, 1);
      if (node.op == Op::Binary) return fmt::format("op_div({}, {})", a, b);
      return fmt::format("{} {} {}", a, node.op == Op::Multiply ? '*' : '/', b);
    }
    if (features_.hides_cancellations && is_real(node.type)) {
      const auto first = [&] { return call_of("hidden", node, 0); };
      if (node.op == Op::Negate) return "-" + first();
      if (node.op == Op::Subtract) return fmt::format("{} - {}", first(), term(node, 1));
      if (node.op == Op::Binary && multiplies_or_divides(node))
        return fmt::format("op_div({}, {})", first(), operand(node, 1));
    }
    switch (node.op) {
      case Op::Equal: return comparison("==", node);
      case Op::NotEqual: return comparison("!=", node);
      case Op::Less: return comparison("<", node);
      case Op::LessEqual: return comparison("<=", node);
      case Op::ClearMatrix: return operand(node, 0) + " = filled_sums(0.0)";
      case Op::LoadMatrix:
      case Op::LoadMatrixByDepth: return matrix_load(node);
      case Op::StoreMatrix:
        return fmt::format("store_sums({}, {}, ROW_MAJOR, {}, SHARED_STORE)", first_chunk(node),
                           operand(node, 0), operand(node, 4));
      case Op::MultiplyMatrices:
        return fmt::format("{0} = multiply_add({1}, {2}, {0})", operand(node, 0), operand(node, 1),
                           operand(node, 2));
      case Op::MatrixElement: return call("matrix_element", node);
      case Op::SetMatrix: return operand(node, 0) + " = " + call_of("left_matrix", node, 1);
      case Op::ScaleRows: return operand(node, 0) + " = " + call("scale_rows", node);
      case Op::ScaleMatrix: return operand(node, 0) + " = " + call("multiply_elements", node);
      default: return Printer::text_of(node);
    }
  }

  std::string comparison(std::string_view symbol, const Node& node) const {
    if (code_[node.operands[0]].type != Type::Long) return Printer::text_of(node);
    return fmt::format("{} {} {}", call_of("comparable", node, 0), symbol, call_of("comparable", node, 1));
  }

  std::string call_of(std::string_view function, const Node& node, int position) const {
    return fmt::format("{}({})", function, operand(node, position));
  }

  std::string first_chunk(const Node& node) const {
    return fmt::format("{}[{} + {}]", operand(node, 1), term(node, 2), term(node, 3));
  }

  std::string matrix_load(const Node& node) const {
    const Type type = code_[node.operands[0]].type;
    const bool is_by_columns = type == Type::RightMatrix && node.op == Op::LoadMatrix;
    return fmt::format("{} = load_{}({}, {}_MAJOR, {}, SHARED_LOAD)", operand(node, 0),
                       type == Type::LeftMatrix    ? "left"
                       : type == Type::RightMatrix ? "right"
                                                   : "sums",
                       first_chunk(node), is_by_columns ? "COLUMN" : "ROW", operand(node, 4));
  }

  const Features& features_;
};

}  // namespace

ParameterPlaces::ParameterPlaces(const Features& features, std::span<const gpu::Parameter> parameters) {
  const std::size_t most_pushed = features.push_constant_bytes / sizeof(std::uint64_t) - 1;
  // Sizes first: every address waits for them.
  for (const bool sizes : {true, false}) {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if ((parameters[i].kind == gpu::Parameter::Kind::Size) != sizes) continue;
      (parameters[i].changes || pushed.size() == most_pushed ? tabled : pushed).push_back(i);
    }
  }
}

std::string print_shader(const Features& features, const gpu::Code& code, const gpu::Needs& needs) {
  return GlslPrinter(features, code).shader(needs);
}

std::string shader_prelude(const Features& features, const gpu::Needs& needs) {
  std::string text = "#version 460\n";
  const auto define = [&](std::string_view name, auto value) {
    text += fmt::format("#define {} {:d}\n", name, value);
  };
  define("SUBGROUP_SIZE", needs.subgroups ? features.capabilities.subgroup_size : 0);
  define("ROUNDS_FLOAT16", features.rounds_float16);
  define("UNROLLS_LOOPS", features.unrolls_loops);
  define("HAS_FLOAT64", needs.float64);
  define("REREADS_MEMORY", needs.coherent_memory);
  define("USES_MATRICES", needs.matrices);
  if (needs.matrices) {
    define("MULTIPLIES_BFLOAT16", needs.bfloat16_matrices);
    define("SECOND_SUMS", features.swaps_sum_pairs ? 4 : 2);
    define("SECOND_FACTORS", features.swaps_left_pairs ? 4 : 2);
  }
  text.append(kDialect).append(gpu::float32_prelude()).append(gpu::math_prelude());
  if (needs.matrices) text.append(kMatrices);
  if (needs.float64) text.append(kFloat64).append(gpu::math_prelude());
  return text.append(gpu::common_prelude());
}

}  // namespace ingot::vulkan
