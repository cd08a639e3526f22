#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// Between the Python module, which knows nothing of PyTorch, and the shim, which knows nothing of the engine.
// One build makes both.
namespace ingot::shim {

/// How to repeat an operator's call on other tensors of the same layouts. Tensors are numbered through the
/// arguments, and on through those that are made.
struct Recipe {
  struct Layout {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    /// As c10::ScalarType.
    std::int8_t dtype;
  };

  /// Takes the arguments' tensors and then the varying numbers; and the made tensors and then the written
  /// ones. After false, Python is to make the call again and report its failure.
  std::function<bool(void* const* inputs, void* const* outputs)> run;
  std::vector<Layout> made;
  std::vector<int> written;
  /// For each that the operator returns; -1 for none.
  std::vector<int> results;
  /// The positions of the arguments that are numbers, and may be others next time.
  std::vector<int> varying;
};

struct Shim {
  /// Gives PyTorch the device's guard and hooks, and the kernels of `empty`, `empty_strided` and `_to_copy`.
  void (*register_device)(void (*finish)());
  /// Takes the calls of an operator, such as "aten::add.Tensor", or with "" those of all that have no kernel.
  /// What it cannot repeat goes to the kernel under the key PrivateUse2.
  void (*intercept)(const char* name);
  /// Gives an operator that never looks at the elements to its CPU kernel.
  void (*borrow_cpu_kernel)(const char* name);
  /// For the call that this thread has passed on to Python.
  void (*remember)(Recipe recipe);
  void (*forget)();
};

}  // namespace ingot::shim
