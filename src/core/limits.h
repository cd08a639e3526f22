// What a program may ask for. docs/robustness.md lists these; each is far above what real models need.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ingot::limits {

/// Of control flow, and of lists in a blob.
inline constexpr int kNesting = 64;
/// Where a loop has to be unrolled, as for `ingot compare`.
inline constexpr int kUnrolledTrips = 4096;
/// The calls and primitives of a method, with its loops unrolled.
inline constexpr std::int64_t kNodes = 4'000'000;
/// The combinations of ranges that a method is prepared for.
inline constexpr std::size_t kPreparedRanges = 256;
/// Of one expression over a method's symbols.
inline constexpr std::size_t kSizeTerms = 256;
/// What is kept of the name of a symbol or an input, which serves only in messages.
inline constexpr std::size_t kSizeNameBytes = 256;
/// The tables that the operators of a method compute while they are lowered.
inline constexpr std::size_t kTableBytes = std::size_t{1} << 30;

/// What a file may take once it is decoded. Its parts can refer to one another any number of times.
constexpr std::size_t decoded_bytes(std::size_t file_size) {
  return (std::size_t{64} << 20) + 32 * file_size;
}

}  // namespace ingot::limits
