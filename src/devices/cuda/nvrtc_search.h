#pragma once

#include <string>
#include <vector>

namespace ingot::cuda {

/// The libraries that may be NVRTC, in order of preference: the one that INGOT_NVRTC names, or else those on
/// the library path, of CUDA toolkits, and of pip's packages in every Python environment near at hand.
std::vector<std::string> nvrtc_candidates();

}  // namespace ingot::cuda
