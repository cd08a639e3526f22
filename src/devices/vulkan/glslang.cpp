#include "devices/vulkan/glsl_compiler.h"

#ifdef INGOT_HAS_GLSLANG
#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

namespace ingot::vulkan {

GlslCompiler linked_glslang() {
  glslang::InitializeProcess();
  return [](const std::string& text) -> Compilation {
    const auto rules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
    const char* const start = text.c_str();
    glslang::TShader shader(EShLangCompute);
    shader.setStrings(&start, 1);
    shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
    shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_2);
    shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_5);
    if (!shader.parse(GetDefaultResources(), 460, false, rules)) return {.errors = shader.getInfoLog()};
    glslang::TProgram program;
    program.addShader(&shader);
    if (!program.link(rules)) return {.errors = program.getInfoLog()};
    std::vector<unsigned> words;
    glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words);
    return {.spirv = {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(unsigned)}};
  };
}

}  // namespace ingot::vulkan
#else
ingot::vulkan::GlslCompiler ingot::vulkan::linked_glslang() { return nullptr; }
#endif
