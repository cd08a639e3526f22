#pragma once

#include <string>
#include <vector>

#include "ingot_internal/profiling.h"

// What the forms of a profile have in common.
namespace ingot::tools {

/// As "convolution" for "aten::convolution.out", each once.
std::vector<std::string> operators_of(const KernelProfile& kernel);
/// Each once. The first is that of the operator that the kernel was built around, if that has one.
std::vector<std::string> modules_of(const KernelProfile& kernel);

double gigabytes_per_second(const KernelProfile& kernel);
double gigaflops_per_second(const KernelProfile& kernel);

}  // namespace ingot::tools
