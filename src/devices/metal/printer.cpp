#include "devices/metal/printer.h"

#include <fmt/format.h>

#include "gpu/code/printer.h"

namespace ingot::metal {
namespace {

using gpu::Node;
using gpu::Op;
using gpu::Type;

class MetalPrinter final : public gpu::Printer {
 public:
  MetalPrinter(const gpu::Code& code, const gpu::Needs& needs) : Printer(code), needs_(needs) {}

  std::string function() const {
    std::string fields;
    std::string locals;
    for (const gpu::Parameter& parameter : parameters_of(code_, needs_)) {
      const bool is_size = parameter.kind == gpu::Parameter::Kind::Size;
      fields += fmt::format("  {} {};\n", is_size ? "i64" : "pointer", parameter_name(parameter));
      locals += fmt::format("  const {0} {1} = {0}(arguments.{1});\n", parameter_type(parameter),
                            parameter_name(parameter));
    }
    for (std::size_t slot = 0; slot < code_.variables.size(); ++slot) {
      const gpu::Variable& array = code_.variables[slot];
      if (array.kind != gpu::Variable::Kind::Shared) continue;
      locals +=
          fmt::format("  threadgroup {0}* const {1} = (threadgroup {0}*)(shared_memory + {2});\n",
                      type_name(array.type), variable_name(slot), array.offset / sizeof(std::uint32_t[4]));
    }
    if (needs_.matrices)
      locals += fmt::format("  typedef simdgroup_matrix<{}, 8, 8> LeftMatrix, RightMatrix;\n",
                            needs_.bfloat16_matrices ? "bfloat" : "half");
    // The comment keeps kernels apart that differ only in the memory that their launch must ask for.
    return fmt::format(
        "struct Arguments {{\n{0}}};\n"
        "// {1} bytes of threadgroup memory\n"
        "[[kernel, max_total_threads_per_threadgroup({2})]] void {3}(\n"
        "    constant Arguments& arguments [[buffer(0)]],\n{4}"
        "    uint thread_index [[thread_index_in_threadgroup]],\n"
        "    uint simdgroup_index [[simdgroup_index_in_threadgroup]],\n"
        "    uint3 workgroup [[threadgroup_position_in_grid]],\n"
        "    uint3 grid [[threadgroups_per_grid]]) {{\n"
        "  const int thread_id = int(thread_index % {2}u);\n"
        "  const int subgroup_id = int(simdgroup_index);\n"
        "  const {5} workgroup_id = {5}({6}workgroup.x);\n"
        "{7}{8}}}\n",
        fields, needs_.shared_bytes, code_.geometry.threads, kKernelName,
        needs_.shared_bytes > 0 ? "    threadgroup uvec4* shared_memory [[threadgroup(0)]],\n" : "",
        type_name(Type::Index), code_.is_folded ? "workgroup.y * grid.x + " : "", locals, statements());
  }

 private:
  std::string_view hint(gpu::Unrolling unrolling) const override {
    return unrolling == gpu::Unrolling::Whole  ? "UNROLL "
           : unrolling == gpu::Unrolling::None ? "ROLLED "
                                               : "";
  }

  std::string text_of(const Node& node) const override {
    switch (node.op) {
      case Op::SyncWorkgroup:
        return needs_.coherent_memory ? "sync_workgroup_and_buffers()" : "sync_workgroup()";
      case Op::ClearMatrix: return operand(node, 0) + " = make_filled_simdgroup_matrix<float, 8, 8>(0.0f)";
      case Op::LoadMatrix:
        return tile_access("load_matrix", node, code_[node.operands[0]].type == Type::RightMatrix);
      case Op::LoadMatrixByDepth: return tile_access("load_matrix", node, false);
      case Op::StoreMatrix: return tile_access("store_matrix", node, false);
      case Op::MultiplyMatrices:
        return fmt::format("simdgroup_multiply_accumulate({0}, {1}, {2}, {0})", operand(node, 0),
                           operand(node, 1), operand(node, 2));
      case Op::ScaleMatrix: return call("scale_matrix", node);
      default: return Printer::text_of(node);
    }
  }

  std::string tile_access(std::string_view function, const Node& node, bool transposes) const {
    return fmt::format("{}({}, {} + ({} + {}), {}, {})", function, operand(node, 0), operand(node, 1),
                       term(node, 2), term(node, 3), operand(node, 4), transposes);
  }

  const gpu::Needs& needs_;
};

}  // namespace

std::string print_kernel(const gpu::Code& code, const gpu::Needs& needs) {
  return MetalPrinter(code, needs).function();
}

const std::string& kernel_prelude() {
  static const std::string prelude =
      fmt::format("{}{}{}{}",
#include "dialect.metal.inc"
                  , gpu::float32_prelude(), gpu::math_prelude(), gpu::common_prelude());
  return prelude;
}

}  // namespace ingot::metal
