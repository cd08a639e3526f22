#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/pte/named_weights.h"

namespace ingot::formats::pte {

/// Holds the names of `given` against those of all methods of the program, whose own weights are `stored`.
/// Returns a sentence for each way in which they differ, and throws if they have no name in common.
std::vector<std::string> check_weight_names(const File& file, const NamedWeights& stored,
                                            const std::map<std::string, Tensor>& given);

}  // namespace ingot::formats::pte
