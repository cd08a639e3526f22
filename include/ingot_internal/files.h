#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ingot/tensor.h"

// The files that a user names, beyond what Program and checkpoint::File read.
namespace ingot::formats {

/// If `path` is a pipe, reads it now and keeps the content, so that it can be opened more than once.
void keep_if_pipe(const std::string& path);
/// Whole or not at all.
void write_file(const std::string& path, std::span<const std::byte> content);

namespace npy {

struct NamedArray {
  /// Empty for the one array of a .npy file.
  std::string name;
  Tensor tensor;
};

bool is_npz_file(const std::string& path);
/// The arrays of a .npz or a .npy file, in the order in which they were saved. Content decides which it is.
std::vector<NamedArray> load_arrays(const std::string& path);
/// Writes row-major CPU tensors to `folder`/<name>.npy. No file takes its name until all are written.
void save_arrays(const std::string& folder, std::span<const NamedArray> arrays);

}  // namespace npy

namespace pte {

struct TestCase {
  std::string method;
  /// Among the cases of its method.
  int index = 0;
  /// On the CPU. Numbers are 0-dim tensors.
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

/// Whether it starts like a program, plain or bundled.
bool is_program_file(const std::string& path);
/// Empty for a program that is not bundled.
std::vector<TestCase> test_cases_of(const std::string& path);

}  // namespace pte
}  // namespace ingot::formats

namespace ingot::checkpoint {

/// The keys of a table like SaveOptions::locations that apply to none of these location tags.
std::vector<std::string> unused_locations(const std::map<std::string, std::string>& table,
                                          const std::vector<std::string>& tags);

}  // namespace ingot::checkpoint
