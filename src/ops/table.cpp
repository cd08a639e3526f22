#include "ops/table.h"

#include <algorithm>
#include <utility>

namespace ingot::ops {

Table::Table(std::initializer_list<Family> families) {
  for (const auto& [family, add_operators] : families) {
    family_ = family;
    add_operators(*this);
  }
}

const Table& Table::instance() {
  static const Table table{
      {"Functions of one tensor", add_unary_operators},
      {"Functions of one tensor", add_special_operators},
      {"Arithmetic, comparison and logic", add_binary_operators},
      {"Activations", add_activation_operators},
      {"New tensors and copies", add_factory_operators},
      {"Random numbers", add_random_operators},
      {"Random numbers", add_distribution_operators},
      {"Random numbers", add_sampling_operators},
      {"Shapes", add_shape_operators},
      {"Shapes", add_bit_operators},
      {"Slicing and joining", add_slicing_operators},
      {"Padding", add_padding_operators},
      {"Indexing", add_indexing_operators},
      {"Embeddings", add_embedding_operators},
      {"Reductions and scans", add_reduction_operators},
      {"Sorting and searching", add_sorting_operators},
      {"Normalisation", add_normalization_operators},
      {"Matrix products and distances", add_matrix_operators},
      {"Convolution", add_convolution_operators},
      {"Pooling", add_pooling_operators},
      {"Resizing", add_resizing_operators},
      {"Grid sampling", add_grid_sampling_operators},
      {"Object detection", add_detection_operators},
      {"Recurrent layers", add_recurrent_operators},
      {"Mixtures of experts", add_expert_operators},
      {"Attention and caches", add_attention_operators},
      {"Numbers and sizes", add_number_operators},
      {"Quantisation", add_quantization_operators},
  };
  return table;
}

const Table& Table::complex() {
  static const Table table{{"Complex numbers", add_complex_operators},
                           {"Fourier transforms", add_fourier_operators}};
  return table;
}

void Table::add_for_each_part(std::string_view names, std::initializer_list<int> data) {
  unsigned bits = 0;
  for (const int position : data) bits |= 1U << position;
  add_entry(names, {.family = family_, .data_arguments = bits});
}

const Table::Entry* Table::find(const std::string& name, const std::string& overload) const {
  auto entry = entries_.find(name + '.' + overload);
  if (entry == entries_.end()) entry = entries_.find(name);
  return entry == entries_.end() ? nullptr : &entry->second;
}

void Table::add_entry(std::string_view names, const Entry& entry) {
  while (!names.empty()) {
    const std::string name(names.substr(0, names.find(' ')));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    if (!entries_.emplace(name.find("::") == std::string::npos ? "aten::" + name : name, entry).second) {
      fail("the operator table lists {} twice", name);
    }
  }
}

}  // namespace ingot::ops
