#pragma once

#include "formats/pte/file.h"
#include "formats/pte/named_weights.h"
#include "ingot/program.h"

// What a program's file holds beside its methods. The references live as long as the program.
namespace ingot::runtime {

const formats::pte::File& file_of(const Program& program);
const formats::pte::NamedWeights& named_data_of(const Program& program);

}  // namespace ingot::runtime
