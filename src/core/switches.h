#pragma once

#include <string_view>

namespace ingot {

/// Whether the comma-separated INGOT_DISABLE names this optimisation.
bool is_disabled(std::string_view optimisation);

/// Whether INGOT_DUMP names a folder for the compiler's intermediate forms.
bool is_dumping();
/// Writes the next numbered file there.
void dump(std::string_view name, std::string_view text);

}  // namespace ingot
