#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/blob/blob.h"

// The payload of an XnnpackBackend delegate, read as ordinary ATen calls.
namespace ingot::formats::xnnpack {

/// What the program passes to the delegate in one position.
struct Parameter {
  ops::Variable variable;
  /// XNNPACK sees memory, so it takes the dims in this order. Empty for a number.
  Shape dim_order;
};

struct Graph {
  /// Takes and gives tensors as the program declares them, whatever their order in memory.
  Routine routine;
  /// For each variable, the key of its value among the program's named data, or nothing.
  std::vector<std::string> keys;
};

/// `parameters` are the inputs of the call and then its outputs. The blob does not tell which sizes vary or
/// how its arguments lie in memory, so it cannot be read without them.
Graph read(const SharedBytes& blob, std::span<const Parameter> parameters,
           const blob::FindWeight& find_weight);

/// The parameters of a call with just the sizes that the blob was written for.
std::vector<Parameter> declared_parameters(const SharedBytes& blob);

}  // namespace ingot::formats::xnnpack
