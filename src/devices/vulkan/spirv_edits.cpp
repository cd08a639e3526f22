#include "devices/vulkan/spirv_edits.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace ingot::vulkan {
namespace {

using Words = std::vector<std::uint32_t>;

constexpr std::size_t kHeaderWords = 5;
constexpr std::size_t kIdBoundWord = 3;

enum Opcode : std::uint16_t {
  kOpExtension = 10,
  kOpExecutionMode = 16,
  kOpCapability = 17,
  kOpTypeVoid = 19,
  kOpTypeInt = 21,
  kOpTypeFloat = 22,
  kOpConstant = 43,
  kOpTypeCooperativeMatrix = 4456,
  // OpenCL's types, which no shader has a use for.
  kLeftStandIn = 34,
  kRightStandIn = 35,
  kSumStandIn = 36,
  kFactorStandIn = 37,
};

void append(Words& words, Opcode opcode, const Words& operands) {
  words.push_back(static_cast<std::uint32_t>(operands.size() + 1) << 16 | opcode);
  words.insert(words.end(), operands.begin(), operands.end());
}

/// The position of the first such instruction that starts with `operands` after its id, or else the end.
std::size_t position_of(const Words& module, Opcode opcode, const Words& operands = {}) {
  std::size_t at = kHeaderWords;
  for (; at < module.size(); at += module[at] >> 16) {
    if ((module[at] & 0xffffU) == opcode && std::equal(operands.begin(), operands.end(), &module[at + 2]))
      break;
  }
  return at;
}

void insert(Words& module, std::size_t position, const Words& instructions) {
  module.insert(module.begin() + static_cast<std::ptrdiff_t>(position), instructions.begin(),
                instructions.end());
}

/// Removes a type's declaration and returns its id. A type that the module lacks gets a new one.
std::uint32_t take_type(Words& module, Opcode opcode, const Words& operands = {}) {
  const auto found = module.begin() + static_cast<std::ptrdiff_t>(position_of(module, opcode, operands));
  if (found == module.end()) return module[kIdBoundWord]++;
  const std::uint32_t id = found[1];
  module.erase(found, found + (*found >> 16));
  return id;
}

void require_extension(Words& module, std::string_view name, const Words& capabilities) {
  Words text(name.size() / 4 + 1);
  std::memcpy(text.data(), name.data(), name.size());
  Words added;
  for (const std::uint32_t capability : capabilities) append(added, kOpCapability, {capability});
  append(added, kOpExtension, text);
  std::size_t after_capabilities = kHeaderWords;
  while ((module[after_capabilities] & 0xffffU) == kOpCapability) after_capabilities += 2;
  insert(module, after_capabilities, added);
}

}  // namespace

void add_float_controls(Words& module, const Features& features) {
  struct Control {
    std::uint32_t capability;
    std::uint32_t mode;
  };
  constexpr Control kDenormPreserve{4464, 4459};
  constexpr Control kSignedZeroInfNanPreserve{4466, 4461};
  constexpr Control kRoundingModeRte{4467, 4462};

  // The workgroup size is an execution mode, so there is one to stand beside.
  const std::size_t first_mode = position_of(module, kOpExecutionMode);
  const std::uint32_t entry_point = module[first_mode + 1];
  Words capabilities;
  Words modes;
  const auto add = [&](Control control, std::uint32_t width) {
    append(capabilities, kOpCapability, {control.capability});
    append(modes, kOpExecutionMode, {entry_point, control.mode, width});
  };
  for (const int width : {16, 32, 64}) {
    if ((features.nan_preserving_widths & width) != 0) add(kSignedZeroInfNanPreserve, width);
  }
  if (features.rounds_float16) {
    add(kRoundingModeRte, 16);
    add(kDenormPreserve, 16);
  }
  insert(module, first_mode, modes);
  insert(module, kHeaderWords, capabilities);
}

void declare_matrices(Words& module, const gpu::MatrixUnits& units, bool are_of_bfloat16) {
  constexpr std::uint32_t kFloat16Capability = 9;
  constexpr std::uint32_t kMatrixCapability = 6022;
  constexpr std::uint32_t kBfloat16Capability = 5116;
  constexpr std::uint32_t kBfloat16MatrixCapability = 5118;
  constexpr std::uint32_t kBfloat16Encoding = 0;
  constexpr int kSubgroupScope = 3;

  // A type must precede its uses and be declared once, so those that are built on move to the front.
  Words types;
  const auto declare = [&](std::uint32_t id, Opcode opcode, Words operands) {
    operands.insert(operands.begin(), id);
    append(types, opcode, operands);
    return id;
  };
  const auto move_up = [&](Opcode opcode, const Words& operands) {
    return declare(take_type(module, opcode, operands), opcode, operands);
  };
  const std::uint32_t integer = move_up(kOpTypeInt, {32, 0});
  const std::uint32_t sum = move_up(kOpTypeFloat, {32});
  const std::uint32_t factor =
      are_of_bfloat16 ? declare(take_type(module, kFactorStandIn), kOpTypeFloat, {16, kBfloat16Encoding})
                      : move_up(kOpTypeFloat, {16});

  std::map<int, std::uint32_t> constants;
  const auto constant = [&](int value) {
    const auto [entry, is_new] = constants.try_emplace(value, module[kIdBoundWord]);
    if (is_new)
      append(types, kOpConstant, {integer, module[kIdBoundWord]++, static_cast<std::uint32_t>(value)});
    return entry->second;
  };
  const auto declare_matrix = [&](Opcode stand_in, std::uint32_t element, int rows, int columns) {
    declare(take_type(module, stand_in), kOpTypeCooperativeMatrix,
            {element, constant(kSubgroupScope), constant(rows), constant(columns),
             /*use=*/constant(stand_in - kLeftStandIn)});
  };
  declare_matrix(kLeftStandIn, factor, units.rows, units.depth);
  declare_matrix(kRightStandIn, factor, units.depth, units.columns);
  declare_matrix(kSumStandIn, sum, units.rows, units.columns);
  insert(module, position_of(module, kOpTypeVoid), types);

  require_extension(module, "SPV_KHR_cooperative_matrix", {kMatrixCapability, kFloat16Capability});
  if (are_of_bfloat16)
    require_extension(module, "SPV_KHR_bfloat16", {kBfloat16Capability, kBfloat16MatrixCapability});
}

}  // namespace ingot::vulkan
