#include "ingot_internal/inspection.h"

#include "tools/json.h"

namespace ingot::tools {

std::string json_string(std::string_view text) { return to_text(text); }

}  // namespace ingot::tools
