#pragma once

#include "formats/pte/file.h"
#include "formats/pte/named_weights.h"
#include "ingot/program.h"
#include "runtime/planner.h"

// What a language model needs of a program beyond its methods. The references live as long as the program.
namespace ingot::runtime {

const formats::pte::File& file_of(const Program& program);
const formats::pte::NamedWeights& named_data_of(const Program& program);

/// New plans of the default method. Its instances, under any limit, have all their state in their
/// SharedState.
std::shared_ptr<Planner> planner_with_limit(const Program& program, std::optional<passes::KeyLimit> limit);

}  // namespace ingot::runtime
