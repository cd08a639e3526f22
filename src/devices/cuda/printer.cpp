#include "devices/cuda/printer.h"

#include <fmt/format.h>

#include "gpu/code/printer.h"

namespace ingot::cuda {
namespace {

using gpu::Node;
using gpu::Op;

class CudaPrinter final : public gpu::Printer {
 public:
  using Printer::Printer;

  std::string function(const gpu::Needs& needs) const {
    const gpu::Geometry& geometry = code_.geometry;
    std::string text = fmt::format("extern \"C\" __global__ void __launch_bounds__({}, {}) ",
                                   geometry.threads, geometry.residents);
    if (geometry.cluster > 1) text += fmt::format("__cluster_dims__({}, 1, 1) ", geometry.cluster);
    std::string parameters;
    for (const gpu::Parameter& parameter : parameters_of(code_, needs)) {
      parameters += fmt::format("{}{} {}", parameters.empty() ? "" : ", ", parameter_type(parameter),
                                parameter_name(parameter));
    }
    text += fmt::format(
        "KERNEL({}) {{\n"
        "  const int thread_id = threadIdx.x;\n"
        "  __builtin_assume(thread_id >= 0 && thread_id < {});\n"
        "{}"
        "  const {} workgroup_id = blockIdx.x;\n",
        parameters, geometry.threads, needs.subgroups ? "  const int subgroup_id = threadIdx.x / 32;\n" : "",
        type_name(gpu::Type::Index));
    for (std::size_t slot = 0; slot < code_.variables.size(); ++slot) {
      const gpu::Variable& array = code_.variables[slot];
      if (array.kind != gpu::Variable::Kind::Shared) continue;
      text += fmt::format("  {0}* const {1} = reinterpret_cast<{0}*>(shared_memory + {2});\n",
                          type_name(array.type), variable_name(slot), array.offset);
    }
    // A function has one limit on its shared memory, so the amount must be part of what tells two apart.
    if (needs.shared_bytes > 0) text += fmt::format("  // {} bytes of shared memory\n", needs.shared_bytes);
    return text + "  let_next_kernel_start();\n" + statements() + "}\n";
  }

 private:
  std::string_view hint(gpu::Unrolling unrolling) const override {
    return unrolling == gpu::Unrolling::Whole  ? "UNROLL "
           : unrolling == gpu::Unrolling::None ? "ROLLED "
                                               : "";
  }

  std::string text_of(const Node& node) const override {
    const auto of_number = [&](std::string_view name) {
      return call(fmt::format("{}<{}>", name, node.immediate), node);
    };
    const auto of_dtype = [&](std::string_view name) {
      return call(fmt::format("{}<Element::{}>", name, name_of(static_cast<DType>(node.immediate))), node);
    };
    switch (node.op) {
      case Op::CopyAsync: return of_number("copy_async");
      case Op::CommitCopies: return "commit_copies()";
      case Op::AwaitCopies: return of_number("await_copies");
      case Op::ArriveInCluster: return "arrive_in_cluster()";
      case Op::AwaitCluster: return "await_cluster()";
      case Op::StoreInCluster: return call("store_in_cluster", node);
      case Op::ClearMatrix: return operand(node, 0) + " = {}";
      case Op::LoadMatrix: return of_dtype("load_matrix");
      case Op::LoadMatrixByDepth: return call("load_matrix_by_depth", node);
      case Op::MultiplyMatrices: return of_dtype("multiply_matrices");
      case Op::MatrixElement: return fmt::format("{}.elements[{}]", operand(node, 0), operand(node, 1));
      case Op::SetMatrix: return fmt::format("{}.words = {}", operand(node, 0), operand(node, 1));
      case Op::PublishCopies: return "publish_copies()";
      case Op::BeginProducts: return "begin_products()";
      case Op::MultiplyTiles: return wgmma(node);
      case Op::CommitProducts: return "commit_products()";
      case Op::AwaitProducts: return of_number("await_products");
      case Op::PinSums: return call("pin_sums", node);
      default: return Printer::text_of(node);
    }
  }

  /// The instruction names every register of the sums, so it cannot be a function of the prelude.
  std::string wgmma(const Node& node) const {
    const int64_t count = code_.variables[code_[node.operands[0]].immediate].count;
    std::string slots;
    std::string sums;
    for (int64_t i = 0; i < count; ++i) {
      slots += fmt::format("{}%{}", i > 0 ? ", " : "", i);
      sums += fmt::format("{}\"+f\"({}[{}])", i > 0 ? ", " : "", operand(node, 0), i);
    }
    const auto descriptor = [&](int tile) {
      return fmt::format("\"l\"(tile_descriptor({}, {}, {}))", operand(node, 1), operand(node, tile),
                         operand(node, 4));
    };
    return fmt::format(
        "asm volatile(\"wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}}, %{3}, %{4}, 1, 1, 1, 0, "
        "0;\" "
        ": {5} : {6}, {7})",
        2 * count, static_cast<DType>(node.immediate) == DType::Float16 ? "f16" : "bf16", slots, count,
        count + 1, sums, descriptor(2), descriptor(3));
  }
};

}  // namespace

std::string print_kernel(const gpu::Code& code, const gpu::Needs& needs) {
  return CudaPrinter(code).function(needs);
}

std::string kernel_prelude(const Target& target) {
  std::string prelude =
#include "dialect.cuh.inc"
      ;
  prelude += gpu::common_prelude();
  if (target.matrices) {
    prelude +=
#include "matrix.cuh.inc"
        ;
  }
  return prelude;
}

}  // namespace ingot::cuda
