#pragma once

#include "ingot/language_model.h"

namespace ingot {

/// As "stop_token".
const char* name_of(StopReason reason);
/// Whether `ingot export` wrote it as one.
bool is_language_model(const Program& program);

}  // namespace ingot
