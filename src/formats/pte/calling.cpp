#include "formats/pte/calling.h"

#include <algorithm>

namespace ingot::formats::pte {
namespace {

/// The parts of `text` that each end in `end`.
std::vector<std::string_view> parts_ending_in(std::string_view text, char end) {
  std::vector<std::string_view> parts;
  for (std::size_t stop = text.find(end); stop != std::string_view::npos; stop = text.find(end)) {
    parts.push_back(text.substr(0, stop));
    text.remove_prefix(stop + 1);
  }
  return parts;
}

bool is_passed(const Listing& listing, int64_t index) {
  return listing.tensor(index) != nullptr || number_dtype(listing.value(index));
}

/// Names for all the values are cut down to those that are passed. Any other count is of another method.
std::vector<std::string> names_of_passed(const Listing& listing, const std::vector<int64_t>& values,
                                         std::string_view line) {
  const std::vector<std::string_view> names = parts_ending_in(line, '\t');
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < values.size() && names.size() == values.size(); ++i) {
    if (is_passed(listing, values[i])) kept.emplace_back(names[i]);
  }
  return kept;
}

void read_names(const Listing& listing, CallingConvention& calling) {
  for (const Delegate& delegate : listing.delegates) {
    const std::vector<std::string_view> lines = parts_ending_in(as_text(delegate.method_names), '\n');
    if (lines.size() < 4) continue;
    for (const std::string_view name : parts_ending_in(lines[0], '\t')) calling.parameters.emplace_back(name);
    calling.input_names = names_of_passed(listing, listing.inputs, lines[1]);
    calling.output_names = names_of_passed(listing, listing.outputs, lines[2]);
    calling.fixed_values = lines[3];
    return;
  }
}

}  // namespace

CallingConvention calling_convention(const Listing& listing) {
  CallingConvention calling{.input_tree = listing.input_tree, .output_tree = listing.output_tree};
  std::map<int64_t, int> positions;
  for (int leaf = 0; leaf < std::ssize(listing.inputs); ++leaf) {
    const int64_t index = listing.inputs[leaf];
    if (is_passed(listing, index)) {
      positions.emplace(index, leaf - static_cast<int>(calling.fixed_inputs.size()));
    } else {
      calling.fixed_inputs.push_back(leaf);
    }
  }

  // ExecuTorch copies each new value into its input, and returns what the copy gives.
  std::map<int64_t, int> copies;
  for (const Instruction& call : listing.instructions) {
    if (call.kind != Instruction::Kind::Kernel || call.arguments.empty()) continue;
    const auto input = positions.find(call.arguments.front());
    if (input != positions.end() && checked_at(listing.operators, call.subject, "operator") == "aten::copy_")
      copies[call.arguments.back()] = input->second;
  }
  for (int leaf = 0; leaf < std::ssize(listing.outputs); ++leaf) {
    if (!is_passed(listing, listing.outputs[leaf])) calling.absent_outputs.push_back(leaf);
    const auto copy = copies.find(listing.outputs[leaf]);
    if (copy != copies.end() && calling.absent_outputs.empty()) calling.changed_inputs[leaf] = copy->second;
  }
  read_names(listing, calling);
  return calling;
}

}  // namespace ingot::formats::pte
