#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "formats/common/routine.h"
#include "runtime/checking.h"
#include "tools/first_call.h"

namespace ingot::testing {

/// A folder with model.pte, its inputs and the outputs that PyTorch gave.
struct ProgramCase {
  /// As "mps_conv2d": only letters, digits and underscores.
  std::string name;
  std::string folder;
  std::string method;
  std::vector<std::string> data_files;
  runtime::Tolerance tolerance;

  std::string model() const { return folder + "/model.pte"; }
  bool is_mps() const { return name.starts_with("mps_"); }
  std::vector<Tensor> inputs() const;
  std::vector<Tensor> expected() const;
  formats::Routine read() const;
  /// The method as primitives, for the case's inputs.
  tools::FirstCall lower() const;
};

inline std::ostream& operator<<(std::ostream& stream, const ProgramCase& test) { return stream << test.name; }

/// Those of tests/data/programs, then the others of the shared corpus where it is present.
const std::vector<ProgramCase>& program_cases();
/// A case of tests/data/programs, as "mps/conv2d".
ProgramCase frozen_case(const std::string& path);
/// A file there, as "bundled/wrong_expected.bpte".
std::string frozen_program(const std::string& path);

using tools::interpret_function;

}  // namespace ingot::testing
