#pragma once

#include <bit>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/digest.h"

namespace ingot {

/// Makes a Digest of values from their types alone, so that no field can be forgotten: numbers, ranges,
/// variants and plain structs of those. A class with private members gives them out in `fields()`.
class Hasher {
 public:
  template <class... Values>
  Hasher& add(const Values&... values) {
    (add_one(values), ...);
    return *this;
  }
  Digest digest() const { return Digest::of(words_.data(), words_.size() * sizeof(std::uint64_t)); }

 private:
  struct AnyField {
    template <class T>
    operator T() const;  // NOLINT(google-explicit-constructor)
  };

  template <class Struct, class... Fields>
  static constexpr std::size_t field_count() {
    if constexpr (requires { Struct{Fields{}..., AnyField{}}; }) {
      return field_count<Struct, Fields..., AnyField>();
    } else {
      return sizeof...(Fields);
    }
  }

  template <class Struct>
  void add_fields(const Struct& value) {
    constexpr std::size_t kCount = field_count<Struct>();
#define INGOT_ADD_FIELDS(count, ...)   \
  if constexpr (kCount == (count)) {   \
    const auto& [__VA_ARGS__] = value; \
    add(__VA_ARGS__);                  \
  }
    INGOT_ADD_FIELDS(1, a)
    INGOT_ADD_FIELDS(2, a, b)
    INGOT_ADD_FIELDS(3, a, b, c)
    INGOT_ADD_FIELDS(4, a, b, c, d)
    INGOT_ADD_FIELDS(5, a, b, c, d, e)
    INGOT_ADD_FIELDS(6, a, b, c, d, e, f)
    INGOT_ADD_FIELDS(7, a, b, c, d, e, f, g)
    INGOT_ADD_FIELDS(8, a, b, c, d, e, f, g, h)
    INGOT_ADD_FIELDS(9, a, b, c, d, e, f, g, h, i)
#undef INGOT_ADD_FIELDS
    static_assert(kCount <= 9, "add a line above");
  }

  template <class T>
  void add_one(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      words_.push_back(static_cast<std::uint64_t>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      words_.push_back(std::bit_cast<std::uint64_t>(static_cast<double>(value)));
    } else if constexpr (requires { value.fields(); }) {
      std::apply([this](const auto&... fields) { this->add(fields...); }, value.fields());
    } else if constexpr (requires { value.begin() != value.end(); }) {
      add(value.size());
      for (const auto& item : value) add(item);
    } else if constexpr (requires { value.valueless_by_exception(); }) {
      std::visit([&](const auto& held) { this->add(value.index(), held); }, value);
    } else if constexpr (requires { value.has_value(); }) {
      value.has_value() ? add(true, *value) : add(false);
    } else if constexpr (requires { *value; }) {
      add(*value);
    } else {
      static_assert(std::is_aggregate_v<T>);
      add_fields(value);
    }
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace ingot
