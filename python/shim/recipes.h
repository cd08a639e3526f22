#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "shim.h"

namespace ingot::shim {

/// Python's kernels wait under a key that no tensor has.
inline constexpr c10::DispatchKey kPythonKey = c10::DispatchKey::PrivateUse2;

/// Repeats the call from a recipe if there is one, and else passes it on to Python.
void call(const c10::OperatorHandle& op, torch::jit::Stack* stack);
void remember(Recipe recipe);
void forget();

at::Tensor new_tensor(c10::IntArrayRef shape, c10::IntArrayRef strides, c10::ScalarType dtype);

}  // namespace ingot::shim
