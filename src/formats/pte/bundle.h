#pragma once

#include <string>
#include <vector>

#include "formats/common/bytes.h"
#include "ingot/tensor.h"

// Bundled programs: a program together with inputs and the outputs expected of them.
namespace ingot::formats::pte {

struct TestCase {
  std::string method;
  /// Among the cases of its method.
  int index = 0;
  /// On the CPU. Numbers are 0-dim tensors.
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

bool is_bundle(Bytes bytes);
Bytes bundled_program(Bytes bundle);
std::vector<TestCase> bundled_test_cases(Bytes bundle);

}  // namespace ingot::formats::pte
