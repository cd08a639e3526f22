// Shaders for matrix units, compiled without a device that has them.
#include <gmock/gmock.h>

#include <map>

#include "devices/vulkan/printer.h"
#include "devices/vulkan/spirv.h"
#include "gpu/launch_groups.h"
#include "ingot/error.h"
#include "support/device_run.h"

namespace ingot::testing {
namespace {

using Operands = std::vector<std::uint32_t>;

/// The operands of a module's instructions with one opcode, by their first.
std::map<std::uint32_t, Operands> instructions_in(const Operands& module, std::uint32_t opcode) {
  std::map<std::uint32_t, Operands> found;
  for (auto word = module.begin() + 5; word < module.end(); word += *word >> 16) {
    if ((*word & 0xffffU) == opcode) found[word[1]] = {word + 2, word + (*word >> 16)};
  }
  return found;
}

vulkan::Features with_matrix_units(bool has_known_layout) {
  vulkan::Features features;
  features.capabilities.subgroup_size = 32;
  features.capabilities.max_workgroup_size = 1024;
  features.capabilities.shared_memory_bytes = 48 << 10;
  features.capabilities.has_tiled_attention = true;
  features.matrices = gpu::MatrixUnits{.has_bfloat16 = true, .has_known_layout = has_known_layout};
  features.swaps_left_pairs = true;
  return features;
}

using MatrixShaders = ::testing::TestWithParam<std::tuple<DType, bool>>;

TEST_P(MatrixShaders, DeclareTheirMatricesWithAnyCompiler) {
  try {
    vulkan::require_shader_compiler();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const auto [dtype, has_known_layout] = GetParam();
  const vulkan::Features features = with_matrix_units(has_known_layout);
  Sample sample;
  const ir::Value x = sample.input(dtype, {2, 96, 64});
  sample.expect(ir::matmul_transposed(x, x));
  sample.expect(ir::attention(x, x, x, ir::full(sample.graph, {DType::Bool, {2, 96, 96}}, 1),
                              ir::full(sample.graph, {DType::Float32, {2, 96, 96}}, 0), {.scale = 1}));
  const schedule::Plan plan = plan_for(sample.graph, features.capabilities);
  const gpu::Context context{plan, features};
  const gpu::LaunchGroups launches = gpu::group_launches(context, false);
  ASSERT_EQ(launches.groups.size(), 2);
  for (const gpu::LaunchGroup& group : launches.groups) {
    ASSERT_TRUE(group.uses_matrix_units);
    const gpu::Code code =
        write_launch(context, launches.sites[group.first_site].kernels, group.variants[0]).code;
    const gpu::Needs needs = needs_of(code);
    const Operands module = vulkan::compile_glsl(
        shader_prelude(features, needs) + print_shader(features, code, needs), features, needs);

    constexpr std::uint32_t kOpTypeFloat = 22;
    constexpr std::uint32_t kOpTypeCooperativeMatrix = 4456;
    const auto floats = instructions_in(module, kOpTypeFloat);
    std::vector<Operands> elements;
    for (const auto& matrix : instructions_in(module, kOpTypeCooperativeMatrix))
      elements.push_back(floats.at(matrix.second[0]));
    const Operands factor = dtype == DType::BFloat16 ? Operands{16, 0} : Operands{16};
    EXPECT_THAT(elements, ::testing::UnorderedElementsAre(factor, factor, Operands{32}));
    for (const std::uint32_t stand_in : {34, 35, 36, 37})
      EXPECT_TRUE(instructions_in(module, stand_in).empty());
  }
}

INSTANTIATE_TEST_SUITE_P(Vulkan, MatrixShaders,
                         ::testing::Combine(::testing::Values(DType::Float16, DType::BFloat16),
                                            ::testing::Bool()));

TEST(MatrixShaderTexts, DifferBetweenTheTwoHalfPrecisions) {
  const vulkan::Features features = with_matrix_units(false);
  const auto text_for = [&](DType dtype) {
    Sample sample;
    const ir::Value x = sample.input(dtype, {64, 64});
    sample.expect(ir::matmul_transposed(x, x, DType::Float32));
    const schedule::Plan plan = plan_for(sample.graph, features.capabilities);
    const gpu::Context context{plan, features};
    const gpu::LaunchGroups launches = gpu::group_launches(context, false);
    const gpu::Code code =
        write_launch(context, launches.sites[0].kernels, launches.groups[0].variants[0]).code;
    return print_shader(features, code, needs_of(code));
  };
  EXPECT_NE(text_for(DType::Float16), text_for(DType::BFloat16));
}

}  // namespace
}  // namespace ingot::testing
