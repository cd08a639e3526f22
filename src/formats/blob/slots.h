#pragma once

#include <cstdint>

namespace ingot::formats::blob {

inline constexpr char kIdentifier[] = "INGT";
inline constexpr char kSizesIdentifier[] = "INGS";
/// Rises only when an older reader would misread a newer blob.
inline constexpr std::uint32_t kVersion = 3;
/// A blob is written as the first version that has all it uses, so that older readers go on taking it.
inline constexpr std::uint32_t kFirstVersion = 1;
inline constexpr std::uint32_t kVersionWithSharing = 2;
inline constexpr std::uint32_t kVersionWithPacking = 3;

/// In the order of ops::Argument's alternatives.
enum class ArgumentKind : std::uint8_t { None, Bool, Int, Double, String, Variable, List };

// clang-format off
namespace slot {
namespace function { enum : std::uint8_t { Version, Variables, Inputs, States, Body, Outputs, Precision, Sizes }; }
namespace variable { enum : std::uint8_t { Kind, DType, Shape, Dynamic, Name, Key, Data, SharedAs, Packed }; }
namespace block { enum : std::uint8_t { Calls }; }
namespace call { enum : std::uint8_t { Name, Overload, Arguments, Results, Blocks, Origin }; }
namespace argument { enum : std::uint8_t { Kind, Integer, Real, Text, Items }; }

namespace sizes { enum : std::uint8_t { Symbols, Inputs, Guards }; }
namespace symbol { enum : std::uint8_t { Name, Min, Max, Input, Dim, Scale, Offset }; }
namespace input { enum : std::uint8_t { Name, Dims }; }
namespace expression { enum : std::uint8_t { Terms }; }
namespace term { enum : std::uint8_t { Kind, Symbol, Number }; }
}  // namespace slot
// clang-format on

}  // namespace ingot::formats::blob
