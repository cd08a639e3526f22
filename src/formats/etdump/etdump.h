#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ingot/tensor.h"

// ETDump, the record of runs that ExecuTorch's Inspector reads.
namespace ingot::formats::etdump {

struct Timing {
  std::string name;
  std::uint64_t start_ns = 0;
  std::uint64_t end_ns = 0;
  std::string metadata;
};

/// The results of one operator. The Inspector tells operators apart by their names.
struct Intermediate {
  std::string name;
  std::vector<Tensor> results;
};

struct Record {
  std::vector<std::vector<Timing>> runs;
  /// These two hold for every run.
  std::vector<Intermediate> intermediates;
  std::vector<Tensor> outputs;
};

struct Files {
  std::vector<std::byte> etdump;
  /// The elements of the tensors.
  std::vector<std::byte> debug_buffer;
};

Files write(const Record& record);

}  // namespace ingot::formats::etdump
