#include "formats/pte/named_weights.h"

#include <algorithm>

#include "formats/common/routine.h"
#include "formats/pte/slots.h"
#include "ir/build.h"

namespace ingot::formats::pte {
namespace {

constexpr const char* kProgramFile = "the program";

/// Has an identity of its own, or equal weights would be merged and the plan would be another.
std::shared_ptr<const ir::Weight> stand_in_weight(const std::string& key, const TensorType& type) {
  ir::Graph zeros;
  zeros.outputs = {ir::full(zeros, type, 0).id};
  ir::Weight weight = *ir::Weight::derive(std::move(zeros));
  weight.identity = Digest::of("missing " + key);
  return std::make_shared<const ir::Weight>(std::move(weight));
}

}  // namespace

std::shared_ptr<const ir::Weight> weight_in_order(const TensorType& type, const Shape& dim_order,
                                                  const SharedBytes& stored) {
  if (type.element_count() == 0) return ir::Weight::own(type, {});
  if (std::is_sorted(dim_order.begin(), dim_order.end())) {
    return ir::Weight::view(type, stored.bytes.data(), stored.owner);
  }
  TensorType in_memory = type;
  std::vector<int> inverse(dim_order.size());
  for (int dim = 0; dim < type.rank(); ++dim) {
    in_memory.shape[dim] = type.shape[dim_order[dim]];
    inverse[dim_order[dim]] = dim;
  }
  ir::Graph recipe;
  const ir::Value raw = ir::constant(recipe, ir::Weight::view(in_memory, stored.bytes.data(), stored.owner));
  recipe.outputs = {ir::permute(raw, inverse).id};
  return ir::Weight::derive(std::move(recipe));
}

NamedWeights::NamedWeights(const File& file) {
  add_entries(file.root().metered().tables(slot::program::NamedData), file.segments(), file.owner(),
              kProgramFile);
}

void NamedWeights::add_entries(const std::vector<FlatTable>& entries, const std::vector<Bytes>& segments,
                               const std::shared_ptr<const void>& owner, const std::string& file) {
  for (const FlatTable& table : entries) {
    Entry entry{.file = file};
    entry.content = {checked_at(segments, table.get<std::uint32_t>(slot::named::Segment), "segment"), owner};
    if (table.has(slot::named::Layout)) {
      const FlatTable layout = table.table(slot::named::Layout);
      entry.type = checked_type(layout.get<std::int8_t>(slot::layout::DType),
                                layout.numbers<std::int32_t>(slot::layout::Sizes));
    }
    const auto [kept, added] = entries_.emplace(table.text(slot::named::Key), entry);
    if (!added && as_text(kept->second.content.bytes) != as_text(entry.content.bytes)) {
      fail("\"{}\" is also in {}, with other bytes; give only one of the two", kept->first,
           kept->second.file);
    }
  }
}

void NamedWeights::read_data_file(const SharedBytes& content, const std::string& path) {
  if (!has_magic(content.bytes, 4, "FT01FH01")) fail("this is not an ExecuTorch data file (.ptd)");
  const FlatTable root = FlatTable::root(content.bytes).metered();
  const auto base = number_at<std::uint64_t>(content.bytes, 32);
  if (!root.has(slot::old_data_file::Segments)) {
    add_entries(root.tables(slot::data_file::NamedData),
                locate_segments(content.bytes, base, root.tables(slot::data_file::Segments)), content.owner,
                path);
    return;
  }
  const auto segments = locate_segments(content.bytes, base, root.tables(slot::old_data_file::Segments));
  add_entries(root.tables(slot::old_data_file::NamedData), segments, content.owner, path);
  for (const FlatTable& table : root.tables(slot::old_data_file::Tensors)) {
    const TensorType type = checked_type(table.get<std::int8_t>(slot::old_tensor::DType),
                                         table.numbers<std::int32_t>(slot::old_tensor::Sizes));
    const Bytes segment =
        checked_at(segments, table.get<std::uint32_t>(slot::old_tensor::Segment), "segment");
    const Bytes bytes =
        part_of(segment, table.get<std::uint64_t>(slot::old_tensor::Offset), type.byte_count(), "a tensor");
    Entry entry{.type = type, .file = path};
    entry.content = {bytes, content.owner};
    entries_.emplace(table.text(slot::old_tensor::Name), std::move(entry));
  }
}

void NamedWeights::add_data_file(const std::string& path) {
  const SharedBytes content = map_file(path);
  in_context(path, [&] { read_data_file(content, path); });
  has_sources_ = true;
}

void NamedWeights::add_given(const std::map<std::string, Tensor>& weights) {
  for (const auto& [name, tensor] : weights) {
    if (!tensor.defined()) fail("the weight given as \"{}\" is an undefined tensor", name);
    given_[name] = tensor.to(Device::cpu());
    has_sources_ = true;
  }
}

std::optional<Bytes> NamedWeights::content(std::string_view key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::nullopt : std::optional(found->second.content.bytes);
}

void NamedWeights::observe(Observer asked, Observer external) {
  on_asked_ = std::move(asked);
  on_external_ = std::move(external);
}

std::shared_ptr<const ir::Weight> NamedWeights::given(const std::string& name, const TensorType& type,
                                                      const Shape& declared) const {
  if (on_asked_ && !name.empty()) on_asked_(name);
  const auto found = given_.find(name);
  if (name.empty() || found == given_.end()) return nullptr;
  const Tensor& tensor = found->second;
  const bool convertible = tensor.dtype() == type.dtype || (is_float(tensor.dtype()) && is_float(type.dtype));
  if (!convertible || tensor.shape() != declared || tensor.element_count() != type.element_count()) {
    fail("the weight given as \"{}\" is {}, but the program needs {}", name,
         to_string(TensorType{tensor.dtype(), tensor.shape()}), to_string(TensorType{type.dtype, declared}));
  }
  auto weight = ir::Weight::view({tensor.dtype(), type.shape}, static_cast<const std::byte*>(tensor.data()),
                                 tensor.storage());
  if (tensor.dtype() == type.dtype) return weight;
  ir::Graph recipe;
  recipe.outputs = {ir::cast(ir::constant(recipe, std::move(weight)), type.dtype).id};
  return ir::Weight::derive(std::move(recipe));
}

std::shared_ptr<const ir::Weight> NamedWeights::stored(const std::string& key, const std::string& name,
                                                       const TensorType& type, const Shape& dim_order) const {
  const std::string& shown = name.empty() ? key : name;
  const auto found = entries_.find(key);
  const bool is_external = found == entries_.end() || found->second.file != kProgramFile;
  if (on_external_ && is_external && !name.empty()) on_external_(name);
  if (found == entries_.end() && stands_in_) return stand_in_weight(key, type);
  if (found == entries_.end()) {
    fail(
        "the weight \"{}\" is stored outside the program{}; give the .ptd file that was exported with it "
        "(--data), or a checkpoint that has this name (--weights)",
        shown, has_sources_ ? ", and is not among those given" : "");
  }
  const Entry& entry = found->second;
  if (entry.content.bytes.size() != type.byte_count() || (entry.type && entry.type->dtype != type.dtype)) {
    fail("the weight \"{}\" in {} is {}, but the program needs {}: were the two exported together?", shown,
         entry.file,
         entry.type ? to_string(*entry.type) : fmt::format("{} bytes", entry.content.bytes.size()),
         to_string(type));
  }
  return weight_in_order(type, dim_order, entry.content);
}

}  // namespace ingot::formats::pte
