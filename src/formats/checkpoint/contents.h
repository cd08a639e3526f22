#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/checkpoint/record.h"
#include "formats/checkpoint/tree.h"

namespace ingot::checkpoint {

/// A checkpoint whose tensor data has not been read. Its tensors view placeholders: storages with the right
/// size and no address, each of which stands for a record.
class Contents {
 public:
  Tree tree;
  /// Sentences about what the file holds beyond the tree.
  std::vector<std::string> left_out;

  std::shared_ptr<const Storage> add_record(Record record) {
    auto placeholder = std::make_shared<const Storage>(Storage{Device::cpu(), nullptr, record.size, nullptr});
    numbers_.emplace(placeholder, records_.size());
    records_.push_back(std::move(record));
    return placeholder;
  }

  std::size_t record_number(const Tensor& tensor) const { return numbers_.at(tensor.storage()); }
  Record& record_of(const Tensor& tensor) { return records_[record_number(tensor)]; }
  const std::vector<Record>& records() const { return records_; }
  std::vector<Record>& records() { return records_; }

 private:
  std::vector<Record> records_;
  std::unordered_map<std::shared_ptr<const Storage>, std::size_t> numbers_;
};

}  // namespace ingot::checkpoint
