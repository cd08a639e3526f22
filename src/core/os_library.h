#pragma once

#include <string>

namespace ingot::os {

/// The folder of the program or shared library that holds Ingot's code; empty if the system does not say.
std::string folder_of_own_binary();

}  // namespace ingot::os
