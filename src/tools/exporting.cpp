#include "ingot_internal/exporting.h"

#include "core/digest.h"
#include "core/limits.h"
#include "formats/blob/blob.h"
#include "formats/blob/sizes.h"
#include "runtime/constants.h"
#include "tools/model_file.h"

namespace ingot::tools {

std::vector<std::byte> write_blob(const ops::Function& function, Precision precision,
                                  const std::vector<std::string>& keys) {
  return formats::blob::write({function, precision}, keys);
}

std::vector<std::byte> write_size_record(const ops::DeclaredSizes& sizes) {
  return formats::blob::write_sizes(sizes);
}

std::size_t most_size_terms() { return limits::kSizeTerms; }

std::string content_key(std::span<const std::byte> bytes) {
  return Digest::of(bytes.data(), bytes.size()).hex();
}

ops::Function read_function(const std::string& path, const std::string& method,
                            const std::vector<std::string>& data_files) {
  return read_routine(path, method, {.data_files = data_files}).function;
}

std::optional<Tensor> stored_value(const ops::Variable& variable) {
  if (!variable.weight) return std::nullopt;
  // Copied, because the file's own bytes must not be written to.
  const Tensor stored = runtime::host_tensor(variable.weight);
  Tensor copy = Tensor::empty(stored.dtype(), stored.shape());
  copy.copy_from(stored);
  return copy;
}

void set_stored_value(ops::Variable& variable, const Tensor& value) {
  if (value.device() != Device::cpu() || !value.is_contiguous() ||
      TensorType{value.dtype(), value.shape()} != variable.type)
    fail("a constant must be a row-major {} on the CPU", to_string(variable.type));
  variable.weight =
      ir::Weight::view(variable.type, static_cast<const std::byte*>(value.data()), value.storage());
}

}  // namespace ingot::tools
