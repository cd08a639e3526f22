#pragma once

#include <string>

#include "formats/pte/file.h"
#include "ingot/device.h"

namespace ingot::tools {

/// One HTML page, which loads nothing, with each method's operators and the kernels and memory that `device`
/// would give them at the largest input shapes. It compiles and runs nothing, and needs no external weights.
std::string html_page(const formats::pte::File& file, const std::string& title, Device device);

}  // namespace ingot::tools
