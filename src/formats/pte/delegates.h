#pragma once

#include "formats/common/routine.h"
#include "formats/pte/named_weights.h"
#include "formats/xnnpack/read.h"

namespace ingot::formats::pte {

inline constexpr std::string_view kIngotBackend = "IngotBackend";
inline constexpr std::string_view kMpsBackend = "MPSBackend";
inline constexpr std::string_view kXnnpackBackend = "XnnpackBackend";

/// The old exporting API can put the MPS backend's name on an Ingot blob, so these look at the blob too.
bool holds_ingot_blob(const File& file, const Delegate& delegate);
bool holds_mps_blob(const File& file, const Delegate& delegate);

/// Whether it is an Ingot, MPS or XNNPACK delegate.
bool is_readable(const Delegate& delegate);

using Calls = std::vector<const Instruction*>;
/// For each delegate, the instructions that call it.
std::vector<Calls> calls_by_delegate(const Listing& listing);

/// Takes the caller's weights before the stored ones.
blob::FindWeight weight_finder(const NamedWeights& weights);

/// Reads the delegate that `call` calls, or refuses one that is not readable.
Routine read_delegate(const File& file, const Listing& listing, const Instruction& call,
                      const blob::FindWeight& find_weight);
/// The same for an XNNPACK delegate, with the keys of its weights.
xnnpack::Graph read_xnnpack_delegate(const File& file, const Listing& listing, const Instruction& call,
                                     const blob::FindWeight& find_weight);

}  // namespace ingot::formats::pte
