#pragma once

#include <string>
#include <vector>

namespace ingot::os {

/// The folder of the program or shared library that holds Ingot's code; empty if the system does not say.
std::string folder_of_own_binary();
/// What set_python_package_folders was given; empty outside Python.
std::vector<std::string> python_package_folders();

}  // namespace ingot::os
