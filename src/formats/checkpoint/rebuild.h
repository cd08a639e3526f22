#pragma once

#include <functional>
#include <optional>
#include <string>

#include "formats/checkpoint/contents.h"
#include "formats/checkpoint/unpickler.h"

namespace ingot::checkpoint {

/// Turns the pickled calls with which PyTorch rebuilds tensors into TensorValues. Sparse, nested and meta
/// tensors stay Objects, with whatever dense tensors they hold inside.
class TensorRebuilder {
 public:
  /// Gives the record of the storage with this key and size in bytes.
  using FindRecord = std::function<Record(const std::string& key, std::size_t size)>;

  TensorRebuilder(Contents& contents, std::size_t pickle_size, FindRecord find_record);

  ValueId resolve(ValueId persistent_id);
  std::optional<ValueId> call(ValueId callable, ValueId arguments);
  PickleHooks hooks();

  /// Each storage met so far, whole and with the dtype of its first mention.
  const std::unordered_map<std::string, Tensor>& storages() const { return storages_; }

 private:
  class Arguments;

  std::optional<TensorValue> rebuild(ValueId callable, const Arguments& arguments);
  TensorValue view(const Arguments& arguments, std::optional<DType> dtype);
  std::optional<TensorValue> from_type(const Arguments& arguments);
  TensorValue from_numpy(const Arguments& arguments);
  Tensor numpy_array(ValueId id);

  Contents& contents_;
  Tree& tree_;
  CopyBudget budget_;
  FindRecord find_record_;
  std::unordered_map<std::string, Tensor> storages_;
};

}  // namespace ingot::checkpoint
