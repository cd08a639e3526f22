#include "core/os_terminal.h"

#include <unistd.h>

#include "core/os.h"

namespace ingot::os {

bool errors_go_to_terminal() { return ::isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb"; }

}  // namespace ingot::os
