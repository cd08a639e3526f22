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
    for (std::size_t slot = 0; slot < code_.views.size(); ++slot)
      parameters += fmt::format(", const __grid_constant__ TensorMap view{}", slot);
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
      case Op::LoadMatrixByDepth: return of_dtype("load_matrix_by_depth");
      case Op::MultiplyMatrices: return of_dtype("multiply_matrices");
      case Op::MultiplyInParts: return call("multiply_in_parts", node);
      case Op::MatrixElement: return fmt::format("{}.elements[{}]", operand(node, 0), operand(node, 1));
      case Op::SetMatrix: return fmt::format("{}.words = {}", operand(node, 0), operand(node, 1));
      case Op::ScaleRows: return call("scale_rows", node);
      case Op::PublishCopies: return "publish_copies()";
      case Op::BeginProducts: return "begin_products()";
      case Op::MultiplyTiles: return multiply_tiles(node);
      case Op::MultiplyByTile: return multiply_by_tile(node);
      case Op::CommitProducts: return "commit_products()";
      case Op::AwaitProducts: return of_number("await_products");
      case Op::PinSums: return call("pin_sums", node);
      case Op::Warpgroup: return "warpgroup_id()";
      case Op::ReleaseRegisters: return of_number("release_registers");
      case Op::ClaimRegisters: return of_number("claim_registers");
      case Op::PowerOfTwo: return call("power_of_two", node);
      case Op::View: return fmt::format("&view{}", node.immediate);
      case Op::InitBarrier: return of_number("init_barrier");
      case Op::PublishBarriers: return "publish_barriers()";
      case Op::AwaitBarrier: return call("await_barrier", node);
      case Op::Arrive: return call("arrive", node);
      case Op::ArriveAt: return call("arrive_at", node);
      case Op::ArriveExpecting: return of_number("arrive_expecting");
      case Op::ArriveAfterCopies: return call("arrive_after_copies", node);
      case Op::CopyBox: return copy_box(node);
      default: return Printer::text_of(node);
    }
  }

  /// The elements of an array as operands of an `asm`, and their slots in its instruction.
  struct Elements {
    int64_t count;
    std::string slots;
    std::string operands;
  };
  Elements elements_of(const Node& node, int position, std::string_view constraint) const {
    Elements elements{code_.variables[code_[node.operands[position]].immediate].count};
    for (int64_t i = 0; i < elements.count; ++i) {
      const std::string_view comma = i > 0 ? ", " : "";
      elements.slots += fmt::format("{}%{}", comma, i);
      elements.operands += fmt::format("{}\"{}\"({}[{}])", comma, constraint, operand(node, position), i);
    }
    return elements;
  }

  /// The instruction names every register of the sums, so it cannot be a function of the prelude.
  static std::string wgmma(const Node& node, const Elements& sums, std::string_view rest,
                           std::string_view inputs) {
    return fmt::format(
        "asm volatile(\"wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}}, {3};\" : {4} : {5})",
        2 * sums.count, static_cast<DType>(node.immediate) == DType::Float16 ? "f16" : "bf16", sums.slots,
        rest, sums.operands, inputs);
  }

  std::string multiply_tiles(const Node& node) const {
    const int64_t adds = code_[node.operands[5]].immediate;
    const Elements sums = elements_of(node, 0, adds != 0 ? "+f" : "=f");
    const auto descriptor = [&](int tile) {
      return fmt::format("\"l\"(tile_descriptor({}, {}, {}))", operand(node, 1), operand(node, tile),
                         operand(node, 4));
    };
    return wgmma(node, sums, fmt::format("%{}, %{}, {}, 1, 1, 0, 0", sums.count, sums.count + 1, adds),
                 descriptor(2) + ", " + descriptor(3));
  }

  std::string multiply_by_tile(const Node& node) const {
    const Elements sums = elements_of(node, 0, "+f");
    const int64_t next = sums.count;
    return wgmma(
        node, sums,
        fmt::format("{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1, 1", next, next + 1, next + 2, next + 3, next + 4),
        fmt::format(
            R"("r"({0}.x), "r"({0}.y), "r"({0}.z), "r"({0}.w), "l"(tile_descriptor({1}, {2}, 0, {3})))",
            operand(node, 2), operand(node, 1), operand(node, 3), operand(node, 4)));
  }

  std::string copy_box(const Node& node) const {
    const Elements at = elements_of(node, 4, "r");
    const bool is_shared = node.immediate > 1;
    return fmt::format(
        "asm volatile(\"cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::bytes{1} "
        "[%{0}], [%{2}, {{{3}}}], [%{4}]{5};\" :: {6}, \"r\"(shared_address({7}, {8})), \"l\"({9}), "
        "\"r\"(shared_address({7}, {10})) : \"memory\")",
        at.count, is_shared ? ".multicast::cluster" : "", at.count + 1, at.slots, at.count + 2,
        is_shared ? fmt::format(", {}", (1 << node.immediate) - 1) : "", at.operands, operand(node, 0),
        operand(node, 2), operand(node, 3), operand(node, 1));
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
  if (target.has_bulk_copies) {
    prelude +=
#include "bulk.cuh.inc"
        ;
  }
  return prelude;
}

}  // namespace ingot::cuda
