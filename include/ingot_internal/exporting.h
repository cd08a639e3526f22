#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/program.h"
#include "ingot_internal/function.h"

// Functions into a program's file and out of it again, for the exporter.
namespace ingot::tools {

/// The blob of an IngotBackend delegate. `keys` is empty or has an entry for each variable. A variable with a
/// key takes its value from the named data store, where the caller puts its row-major bytes.
std::vector<std::byte> write_blob(const ops::Function& function, Precision precision,
                                  const std::vector<std::string>& keys);
/// The record of a method's sizes, for a compile spec.
std::vector<std::byte> write_size_record(const ops::DeclaredSizes& sizes);
/// How many terms a reader accepts in one expression.
std::size_t most_size_terms();
/// A 128-bit hash in hexadecimal, by which equal weights get equal keys.
std::string content_key(std::span<const std::byte> bytes);

/// A method of the program at `path`, with its delegates inlined.
ops::Function read_function(const std::string& path, const std::string& method,
                            const std::vector<std::string>& data_files);
/// A copy on the CPU of a constant's value or a state's first value, if the variable has one.
std::optional<Tensor> stored_value(const ops::Variable& variable);
/// Makes the variable a constant that refers to a row-major tensor on the CPU.
void set_stored_value(ops::Variable& variable, const Tensor& value);

/// The outputs of a function's first call, by the interpreter.
std::vector<Tensor> interpret_function(const ops::Function& function, std::span<const Tensor> arguments);

}  // namespace ingot::tools
