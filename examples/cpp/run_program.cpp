// Runs a program on inputs of zeros, on the best device present.
#include <ingot/ingot.h>

#include <cstdio>
#include <cstring>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: run_program MODEL.pte\n", stderr);
    return 2;
  }
  try {
    ingot::Method method = ingot::Program::load(argv[1]).method();

    std::vector<ingot::Tensor> inputs;
    for (const ingot::TensorSpec& spec : method.inputs()) {
      const ingot::Tensor input = ingot::Tensor::empty(spec.dtype, spec.shape);
      std::memset(input.data(), 0, input.byte_count());
      inputs.push_back(input);
    }

    for (const ingot::Tensor& output : method.run(inputs)) {
      const ingot::Tensor host = output.to(ingot::Device::cpu());
      std::printf("%zu bytes from %s", host.byte_count(), method.device().name().c_str());
      if (host.dtype() == ingot::DType::Float32 && host.element_count() > 0) {
        std::printf(", starting with %g", *static_cast<const float*>(host.data()));
      }
      std::puts("");
    }
  } catch (const ingot::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
