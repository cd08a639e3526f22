// Runs a program on inputs of ones with ExecuTorch's own API. Nothing here names Ingot: linking it is enough.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

#include <cstdio>
#include <vector>

namespace et = executorch;

static int report(const char* step, et::runtime::Error error) {
  std::fprintf(stderr, "%s failed with ExecuTorch's error 0x%x\n", step, static_cast<unsigned>(error));
  return 2;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: run_module MODEL.pte\n", stderr);
    return 2;
  }
  et::extension::Module module(argv[1]);
  const auto method = module.method_meta("forward");
  if (!method.ok()) return report("loading", method.error());

  std::vector<et::extension::TensorPtr> tensors;
  std::vector<et::runtime::EValue> inputs;
  for (std::size_t index = 0; index < method->num_inputs(); ++index) {
    const auto input = method->input_tensor_meta(index);
    if (!input.ok()) return report("making an input", input.error());
    tensors.push_back(
        et::extension::ones({input->sizes().begin(), input->sizes().end()}, input->scalar_type()));
    inputs.emplace_back(*tensors.back());
  }

  const auto outputs = module.forward(inputs);
  if (!outputs.ok()) return report("running", outputs.error());
  for (const et::runtime::EValue& output : *outputs) {
    if (!output.isTensor()) continue;
    const et::aten::Tensor& tensor = output.toTensor();
    std::printf("%zu bytes", tensor.nbytes());
    if (tensor.scalar_type() == et::aten::ScalarType::Float && tensor.numel() > 0) {
      std::printf(", starting with %g", *tensor.const_data_ptr<float>());
    }
    std::puts("");
  }
}
