#pragma once

#include "core/backend.h"
#include "formats/common/routine.h"
#include "passes/optimize.h"

namespace ingot::runtime {

/// What `asked` stands for, given what the file wants.
inline Precision precision_on(Device device, const formats::Routine& routine, Precision asked) {
  const bool applies = device.backend().capabilities().is_gpu || routine.precision == Precision::Int8;
  return asked == Precision::Default && applies ? routine.precision : asked;
}

inline passes::Options pass_options_for(Precision precision) {
  passes::Options options;
  if (precision == Precision::Float16) options.product_dtype = DType::Float16;
  if (precision == Precision::BFloat16) options.product_dtype = DType::BFloat16;
  return options;
}

}  // namespace ingot::runtime
