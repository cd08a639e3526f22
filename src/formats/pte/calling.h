#pragma once

#include "formats/pte/listing.h"
#include "ingot_internal/calling.h"

namespace ingot::formats::pte {

CallingConvention calling_convention(const Listing& listing);

}  // namespace ingot::formats::pte
