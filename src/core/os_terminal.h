#pragma once

namespace ingot::os {

/// Whether standard error is a terminal on which a line can be redrawn.
bool errors_go_to_terminal();

}  // namespace ingot::os
