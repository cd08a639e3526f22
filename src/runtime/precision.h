#pragma once

#include "core/backend.h"
#include "formats/common/routine.h"
#include "passes/optimize.h"

namespace ingot::runtime {

/// What `asked` stands for, given what the file wants on a GPU.
inline Precision precision_on(Device device, const formats::Routine& routine, Precision asked) {
  return asked == Precision::Default && device.backend().capabilities().is_gpu ? routine.gpu_precision
                                                                               : asked;
}

inline passes::Options pass_options_for(Precision precision) {
  passes::Options options;
  if (precision == Precision::Float16) options.product_dtype = DType::Float16;
  if (precision == Precision::BFloat16) options.product_dtype = DType::BFloat16;
  return options;
}

}  // namespace ingot::runtime
