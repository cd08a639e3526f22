#pragma once

#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ops/context.h"

namespace ingot::ops {

using Values = std::vector<Value>;
using OptionalValue = std::optional<Value>;

/// Every operator that Ingot knows, as a function that builds its primitives.
///
/// The function's parameters are the operator's arguments in the order of its schema, after a `Context&` if
/// it needs one. `Value` takes a tensor, and `Operand` a tensor or a number that may stay on the device;
/// `Size` and `Sizes` take integers that decide a shape; `int64_t`, `double`, `bool`, `Scalar` and `Shape`
/// take numbers for which each value needs a plan of its own. It returns a `Value` or `Values`, which are
/// then converted to the declared dtypes.
class Table {
 public:
  using AnyFunction = void (*)();
  struct Entry {
    std::string_view family;
    AnyFunction function;
    Values (*invoke)(AnyFunction function, Context& context);
    /// If set, the real operator of this name computes each part; see ComplexPart.
    std::optional<unsigned> data_arguments;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  static const Table& instance();
  /// The operators for calls that take or give a complex tensor. They read it as a `Complex`, and return its
  /// `parts`.
  static const Table& complex();
  const Entries& entries() const { return entries_; }
  /// The entry for this very overload, else the one for the name.
  const Entry* find(const std::string& name, const std::string& overload) const;

  /// `names` holds "name" or "name.overload", separated by spaces; the namespace is aten unless one is given.
  template <class Function>
  void add(std::string_view names, Function function) {
    add_pointer(names, +function);
  }

  /// For operators that treat both parts alike. `data` has the positions of ComplexPart::data_arguments.
  void add_for_each_part(std::string_view names, std::initializer_list<int> data);

 private:
  using Family = std::pair<std::string_view, void (*)(Table&)>;
  Table(std::initializer_list<Family> families);
  void add_entry(std::string_view names, const Entry& entry);

  template <class Parameter>
  static decltype(auto) supply(Context& context) {
    if constexpr (std::is_same_v<Parameter, Context&>) {
      return (context);
    } else {
      return context.next<std::remove_cvref_t<Parameter>>();
    }
  }

  template <class Result, class... Parameters>
  static Values invoke(AnyFunction function, Context& context) {
    // Braces read the arguments from left to right, which a function call does not promise.
    struct InOrder {
      InOrder(AnyFunction function, Context& context, Parameters... arguments) {
        context.finish_reading();
        results = {reinterpret_cast<Result (*)(Parameters...)>(function)(arguments...)};
      }
      Values results;
    };
    return InOrder{function, context, supply<Parameters>(context)...}.results;
  }

  template <class Result, class... Parameters>
  void add_pointer(std::string_view names, Result (*function)(Parameters...)) {
    add_entry(names, {family_, reinterpret_cast<AnyFunction>(function), &invoke<Result, Parameters...>});
  }

  Entries entries_;
  std::string_view family_;
};

// One for each file of families/.
void add_unary_operators(Table& table);
void add_binary_operators(Table& table);
void add_activation_operators(Table& table);
void add_factory_operators(Table& table);
void add_random_operators(Table& table);
void add_shape_operators(Table& table);
void add_slicing_operators(Table& table);
void add_padding_operators(Table& table);
void add_embedding_operators(Table& table);
void add_indexing_operators(Table& table);
void add_reduction_operators(Table& table);
void add_sorting_operators(Table& table);
void add_normalization_operators(Table& table);
void add_matrix_operators(Table& table);
void add_convolution_operators(Table& table);
void add_pooling_operators(Table& table);
void add_resizing_operators(Table& table);
void add_grid_sampling_operators(Table& table);
void add_complex_operators(Table& table);
void add_fourier_operators(Table& table);
void add_special_operators(Table& table);
void add_distribution_operators(Table& table);
void add_sampling_operators(Table& table);
void add_bit_operators(Table& table);
void add_expert_operators(Table& table);
void add_recurrent_operators(Table& table);
void add_detection_operators(Table& table);
void add_attention_operators(Table& table);
void add_number_operators(Table& table);
void add_quantization_operators(Table& table);

}  // namespace ingot::ops
