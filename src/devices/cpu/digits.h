#pragma once

#include <vector>

#include "schedule/plan.h"

// A loop over a flattened shape reaches its operands through quotients and remainders. Written as digits, one
// for each dim that matters, the same indices are plain strides.
namespace ingot::cpu {

struct Digit {
  int variable;
  int64_t extent;
  schedule::Variable origin;
};

/// The indices of `roots` and of all that they depend on.
std::vector<schedule::Index> indices_under(const schedule::Body& body,
                                           const std::vector<schedule::ExprId>& roots);

/// Splits each of the digits given for as long as that simplifies `indices`. The most significant come first.
std::vector<Digit> split_into_digits(std::vector<Digit> digits, std::vector<schedule::Index> indices);

/// The value of a variable in terms of its digits.
schedule::Index join_digits(const std::vector<Digit>& digits, schedule::Variable origin);

}  // namespace ingot::cpu
