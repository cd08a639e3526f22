#pragma once

#include "ingot_internal/function.h"

namespace ingot::formats {

/// Gives each call that has no origin the module of the first named weight or buffer that it reads, directly
/// or through work on weights alone: a product with the transpose of "fc.weight" comes from "fc".
void name_calls_after_weights(ops::Function& function);

}  // namespace ingot::formats
