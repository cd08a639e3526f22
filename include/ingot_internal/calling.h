#pragma once

#include <map>
#include <string>
#include <vector>

namespace ingot {

/// How the flat inputs and outputs of a method stand to the call of the module that it was exported from.
struct CallingConvention {
  /// The nesting of (args, kwargs) and of the result, in PyTorch's JSON. Their leaves are counted below.
  std::string input_tree;
  std::string output_tree;
  /// The leaves that the method does not take, since they were a string or None at export.
  std::vector<int> fixed_inputs;
  /// The leaves that the method does not give, since they are None. Changed inputs come before the first
  /// leaf, and are counted too.
  std::vector<int> absent_outputs;
  /// For each output that is the new value of an input, the position of that input.
  std::map<int, int> changed_inputs;

  // These are empty where the file does not say.
  std::vector<std::string> parameters;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// The values of `fixed_inputs`, as a JSON list.
  std::string fixed_values;
};

}  // namespace ingot
