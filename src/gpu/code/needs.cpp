#include "gpu/code/needs.h"

#include <algorithm>

namespace ingot::gpu {
namespace {

using BufferKind = schedule::Buffer::Kind;

struct BufferAccess {
  std::size_t slot;
  bool writes;
};

std::optional<BufferAccess> access_of(const Code& code, const Node& node) {
  if (node.op == Op::View) return BufferAccess{code.views[node.immediate].buffer, false};
  if (node.op != Op::Load && node.op != Op::Store && node.op != Op::CopyAsync) return std::nullopt;
  NodeId pointer = node.operands[node.op == Op::CopyAsync ? 2 : 0];
  while (code[pointer].op == Op::Address) pointer = code[pointer].operands[0];
  if (code[pointer].op == Op::Faults) return std::nullopt;
  return BufferAccess{static_cast<std::size_t>(code[pointer].immediate), node.op == Op::Store};
}

bool depends_on_earlier_kernels(const Code& code, NodeId id) {
  if (id == kNoNode) return false;
  if (const std::optional<BufferAccess> access = access_of(code, code[id])) {
    const BufferKind kind = code.buffers[access->slot].kind;
    if (kind != BufferKind::Constant && kind != BufferKind::Input) return true;
  }
  return std::any_of(code[id].operands.begin(), code[id].operands.end(),
                     [&](NodeId operand) { return depends_on_earlier_kernels(code, operand); });
}

std::vector<bool> used_nodes(const Code& code) {
  std::vector<bool> used(code.nodes.size());
  for (const NodeId statement : code.statements) used[statement] = true;
  for (std::size_t id = used.size(); id-- > 0;) {
    if (!used[id]) continue;
    for (const NodeId operand : code.nodes[id].operands) {
      if (operand != kNoNode) used[operand] = true;
    }
  }
  return used;
}

}  // namespace

Needs needs_of(const Code& code) {
  Needs needs;
  const std::vector<bool> used = used_nodes(code);
  std::vector<bool> is_read(code.buffers.size());
  std::vector<bool> is_written(code.buffers.size());
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    const Node& node = code.nodes[id];
    needs.float64 |= node.type == Type::Double;
    needs.subgroups |= node.op == Op::Subgroup || node.op == Op::ShuffleXor || node.op == Op::SyncSubgroup;
    needs.matrices |= node.type == Type::SumMatrix || node.op == Op::MultiplyTiles;
    needs.bfloat16_matrices |=
        node.op == Op::MultiplyMatrices && static_cast<DType>(node.immediate) == DType::BFloat16;
    needs.faults |= node.op == Op::Faults;
    if (const std::optional<BufferAccess> access = access_of(code, node)) {
      (access->writes ? is_written : is_read)[access->slot] = true;
      needs.coherent_memory |= is_read[access->slot] && is_written[access->slot];
    }
  }
  for (const Variable& variable : code.variables) {
    if (variable.kind != Variable::Kind::Shared) continue;
    needs.shared_bytes = std::max(needs.shared_bytes,
                                  round_up(variable.offset + variable.count * bytes_of(variable.type), 16));
  }
  return needs;
}

void append_awaiting_inputs(Builder& code, std::span<const NodeId> statements) {
  std::size_t outermost = 0;
  int depth = 0;
  for (std::size_t i = 0; i < statements.size(); ++i) {
    if (depth == 0) outermost = i;
    if (depends_on_earlier_kernels(code.code(), statements[i])) break;
    const Op op = code.code()[statements[i]].op;
    depth += static_cast<int>(opens_block(op)) - static_cast<int>(closes_block(op));
  }
  code.append(statements.first(outermost));
  code.emit(Op::AwaitInputs);
  code.append(statements.subspan(outermost));
}

std::vector<Parameter> parameters_of(const Code& code, const Needs& needs) {
  std::vector<Parameter> parameters;
  for (std::size_t slot = 0; slot < code.buffers.size(); ++slot) {
    const BufferKind kind = code.buffers[slot].kind;
    parameters.push_back(
        {Parameter::Kind::Buffer, slot, kind == BufferKind::Input || kind == BufferKind::Output});
  }
  for (std::size_t slot = 0; slot < code.sizes.size(); ++slot) {
    if (!code.sizes[slot].is_constant()) parameters.push_back({Parameter::Kind::Size, slot});
  }
  if (needs.faults) parameters.push_back({Parameter::Kind::Faults, 0, true});
  return parameters;
}

}  // namespace ingot::gpu
