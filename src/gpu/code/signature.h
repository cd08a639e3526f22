#pragma once

#include "gpu/code/code.h"

namespace ingot::gpu {

/// The types that an Op takes and gives.
struct Signature {
  struct Slot {
    enum class Rule : std::uint8_t {
      Absent,
      Exactly,  // `type`
      Common,   // one type for all such slots of the signature
      Free,     // any operand; as the result, what the writer says
    };
    Rule rule = Rule::Absent;
    Type type = Type::Void;

    constexpr Slot() = default;
    constexpr Slot(Type exactly)
        : rule(Rule::Exactly), type(exactly) {}  // NOLINT(google-explicit-constructor)
    constexpr explicit Slot(Rule other) : rule(other) {}
  };
  Slot result;
  std::array<Slot, kMostOperands> operands;
};

Signature signature_of(Op op);

}  // namespace ingot::gpu
