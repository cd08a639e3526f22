#pragma once

#include <optional>

#include "gpu/code/builder.h"

// The functions behind GELU and SiLU, in a third of the instructions and within 3e-5 of their values. Only
// kernels that round all their results to half precision use them.
namespace ingot::gpu {

struct Activation {
  enum class Kind : std::uint8_t { OnePlusErf, OnePlusTanh, Sigmoid };
  Kind kind;
  schedule::ExprId argument;
};

std::optional<Activation> as_activation(const schedule::Body& body, schedule::ExprId id);
Value write_activation(Builder& code, Activation::Kind kind, Value x);

}  // namespace ingot::gpu
