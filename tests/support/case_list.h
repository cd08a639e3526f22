#pragma once

#include <array>

#include "support/device_cases.h"

// What the files that define device cases share.
namespace ingot::testing {

inline constexpr DType kF16 = DType::Float16;
inline constexpr DType kBF16 = DType::BFloat16;
inline constexpr DType kF32 = DType::Float32;
inline constexpr DType kF64 = DType::Float64;
inline constexpr DType kI32 = DType::Int32;
inline constexpr DType kI64 = DType::Int64;
inline constexpr std::array kComputableTypes{DType::Bool, DType::UInt8, DType::Int8, DType::Int16, kI32,
                                             kI64,        kF16,         kBF16,       kF32,         kF64};

class CaseList {
 public:
  void begin_family(std::string family) { family_ = std::move(family); }
  /// Adds the case once for each dtype.
  void add(const std::string& name, const std::vector<DType>& dtypes,
           const std::function<void(Sample&, DType)>& build);

  std::vector<DeviceCase> cases;

 private:
  std::string family_;
};

void add_element_cases(CaseList& list);
void add_layout_cases(CaseList& list);
void add_reduction_cases(CaseList& list);
void add_long_row_cases(CaseList& list);
void add_product_cases(CaseList& list);
void add_attention_cases(CaseList& list);

ir::Value relu(ir::Value x);
/// Over the last dim, in float32 for half precision.
ir::Value layer_norm(ir::Value x, ir::Value gain, ir::Value shift);
ir::Value rms_norm(ir::Value x, ir::Value gain);
/// Rows of `table`, as [rows' shape.., columns].
ir::Value look_up(ir::Value table, ir::Value rows);

}  // namespace ingot::testing
