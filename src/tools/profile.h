#pragma once

#include <span>
#include <string>
#include <vector>

#include "ingot/program.h"

// The time of each kernel, and the forms in which it is reported.
namespace ingot::tools {

/// Each kernel with its median time over `runs` calls or, if that is 0, over about a second of them.
std::vector<KernelProfile> median_profile(Method& method, std::span<const Tensor> inputs, int runs);

/// As "convolution" for "aten::convolution.out", each once.
std::vector<std::string> operators_of(const KernelProfile& kernel);
/// Each once. The first is that of the operator that the kernel was built around, if that has one.
std::vector<std::string> modules_of(const KernelProfile& kernel);
/// As "12: convolution, relu (layer1.0.{conv1, relu})".
std::string kernel_label(const KernelProfile& kernel, std::size_t index);

double gigabytes_per_second(const KernelProfile& kernel);
double gigaflops_per_second(const KernelProfile& kernel);

std::string profile_table(std::span<const KernelProfile> kernels);
/// One object, on one line.
std::string kernel_json(const KernelProfile& kernel);
std::string profile_json(std::span<const KernelProfile> kernels);
/// The kernels end to end, under their modules, as the JSON trace events that Perfetto opens.
std::string perfetto_trace(std::span<const KernelProfile> kernels, const std::string& title);

}  // namespace ingot::tools
