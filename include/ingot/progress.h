#pragma once

namespace ingot {

/// Lets slow work, such as compiling, tuning and reading large files, keep a line on standard error up to
/// date. Off at first, and without effect unless standard error is a terminal.
void show_progress(bool enabled = true);

}  // namespace ingot
