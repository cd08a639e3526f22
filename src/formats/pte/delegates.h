#pragma once

#include "formats/common/routine.h"
#include "formats/pte/named_weights.h"

namespace ingot::formats::pte {

inline constexpr std::string_view kIngotBackend = "IngotBackend";
inline constexpr std::string_view kMpsBackend = "MPSBackend";

/// The old exporting API can put the MPS backend's name on an Ingot blob, so these look at the blob too.
bool holds_ingot_blob(const File& file, const Delegate& delegate);
bool holds_mps_blob(const File& file, const Delegate& delegate);

Routine read_mps_delegate(const File& file, const Delegate& delegate);

/// Reads an Ingot or MPS delegate and refuses any other.
Routine read_delegate(const File& file, const NamedWeights& weights, const Delegate& delegate);

/// Refuses a call to an MPS delegate whose arguments are not what its blob takes and gives.
void check_mps_call(const Listing& listing, const Instruction& call, const ops::Function& blob);
/// The same for every call to this delegate.
void check_mps_calls(const Listing& listing, int delegate, const ops::Function& blob);

}  // namespace ingot::formats::pte
