#pragma once

#include <optional>
#include <span>
#include <string>

#include "formats/common/routine.h"
#include "ingot/program.h"

// A device against the interpreter, on the first call of a method.
namespace ingot::tools {

struct CompareOptions {
  Device device = Device::cpu();
  Precision precision = Precision::Default;
  /// By default as runtime::tolerance_for, with the absolute part multiplied by each tensor's typical size if
  /// that is above 1.
  std::optional<double> relative;
  std::optional<double> absolute;
};

/// Where the device leaves the interpreter. Operators are named as by FirstCall::describe.
struct Departure {
  enum class Cause : std::uint8_t {
    Operator,         // it departs by itself, on the interpreter's operands
    Context,          // only together with the operators before it
    Whole,            // no part of the method departs, only all of it
    RepeatedIndices,  // it writes one place twice, so either value is right
  };
  std::string culprit;
  std::string difference;
  /// The device has a NaN where the interpreter has none.
  bool makes_nan = false;
  Cause cause = Cause::Operator;
};

/// Where the interpreter first has a NaN, which is the program's doing and no device's.
struct FirstNan {
  std::string culprit;
  /// The input, weight or buffer that held it already; empty if the operator made it.
  std::string source;
  /// Where an infinity among its operands began, if there is one: an overflow is the usual cause.
  std::string infinity_from;
  bool is_from_input = false;
  bool reaches_results = false;
};

struct Comparison {
  std::size_t operator_count = 0;
  std::optional<Departure> departure;
  std::optional<FirstNan> nan;

  /// The device departs, or the results hold a NaN that the caller did not put in.
  bool found_fault() const { return departure || (nan && nan->reaches_results && !nan->is_from_input); }
};

/// Runs the method's real plan. Only if its outputs or states differ does it bisect, by running the method up
/// to some operator with all its fusions, so that a fault in a fused kernel does not vanish when it is looked
/// at.
Comparison compare(const formats::Routine& routine, std::span<const Tensor> inputs,
                   const CompareOptions& options);

std::string report(const Comparison& comparison, Device device);

}  // namespace ingot::tools
