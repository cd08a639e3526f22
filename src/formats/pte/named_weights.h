#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "formats/pte/file.h"
#include "ir/weight.h"

namespace ingot::formats::pte {

/// A constant whose bytes lie in the given order of dims.
std::shared_ptr<const ir::Weight> weight_in_order(const TensorType& type, const Shape& dim_order,
                                                  const SharedBytes& stored);

/// The weights that a program refers to by key: in its own named data, in data files, or from the caller.
class NamedWeights {
 public:
  explicit NamedWeights(const File& file);
  void add_data_file(const std::string& path);
  void add_given(const std::map<std::string, Tensor>& weights);
  /// Lets `stored` give zeros for what no file has, so that a program can be planned without its weights.
  void stand_in_for_missing() { stands_in_ = true; }
  using Observer = std::function<void(const std::string& name)>;
  /// Reports each name that a method asks for, and each of those that is stored outside the program.
  void observe(Observer asked, Observer external);

  /// The caller's tensor of this name, if there is one, as `type`. It must have the shape `declared`, of
  /// which `type` may be a view. Floats are converted.
  std::shared_ptr<const ir::Weight> given(const std::string& name, const TensorType& type,
                                          const Shape& declared) const;
  bool has_stored(const std::string& key) const { return entries_.contains(key); }
  /// What is stored under a key, whether it is a weight or not.
  std::optional<Bytes> content(std::string_view key) const;
  /// Throws if no file has the key. `name` is for that message.
  std::shared_ptr<const ir::Weight> stored(const std::string& key, const std::string& name,
                                           const TensorType& type, const Shape& dim_order = {}) const;

 private:
  struct Entry {
    SharedBytes content;
    std::optional<TensorType> type;
    std::string file;
  };
  void add_entries(const std::vector<FlatTable>& entries, const std::vector<Bytes>& segments,
                   const std::shared_ptr<const void>& owner, const std::string& file);
  void read_data_file(const SharedBytes& content, const std::string& path);

  std::map<std::string, Entry, std::less<>> entries_;
  std::map<std::string, Tensor> given_;
  bool has_sources_ = false;
  bool stands_in_ = false;
  Observer on_asked_;
  Observer on_external_;
};

}  // namespace ingot::formats::pte
