#include "formats/checkpoint/rebuild.h"

#include <algorithm>

#include "core/types.h"
#include "formats/checkpoint/dtypes.h"
#include "formats/checkpoint/limits.h"

namespace ingot::checkpoint {

/// A pickled tuple whose items must have certain types. What it returns is valid until the tree grows.
class TensorRebuilder::Arguments {
 public:
  Arguments(const Tree& tree, ValueId tuple) : tree_(tree), tuple_(tuple) {}

  std::size_t size() const { return as<Sequence>(tuple_).items.size(); }

  ValueId operator[](std::size_t index) const {
    if (index >= size()) fail("a tensor or storage is damaged: {} is too short", describe(tree_, tuple_));
    return as<Sequence>(tuple_).items[index];
  }

  template <class T>
  const T& get(std::size_t index) const {
    return as<T>((*this)[index]);
  }

  bool has(std::size_t index) const {
    return index < size() && get_if<std::monostate>(tree_, (*this)[index]) == nullptr;
  }

  Shape shape(std::size_t index) const {
    const auto* size_call = get_if<Object>(tree_, (*this)[index]);  // a torch.Size
    const Arguments extents(
        tree_, size_call != nullptr ? Arguments(tree_, size_call->arguments)[0] : (*this)[index]);
    if (extents.size() > limits::kRank)
      fail("a tensor has more dimensions than the limit of {}", limits::kRank);
    Shape shape;
    for (std::size_t dim = 0; dim < extents.size(); ++dim) shape.push_back(extents.get<int64_t>(dim));
    return shape;
  }

  DType dtype(std::size_t index) const {
    const std::optional<DType> dtype = dtype_from_name(get<Global>(index).name);
    if (!dtype) fail_unsupported("Ingot does not know the dtype {}", describe(tree_, (*this)[index]));
    return *dtype;
  }

  std::string location(std::size_t index) const {
    const auto& tag = get<std::string>(index);
    if (tag.size() > 256) fail("a tensor is damaged: {} is no device", describe(tree_, (*this)[index]));
    return tag;
  }

 private:
  template <class T>
  const T& as(ValueId id) const {
    const T* value = get_if<T>(tree_, id);
    if (value == nullptr) fail("a tensor or storage is damaged: {} is out of place", describe(tree_, id));
    return *value;
  }

  const Tree& tree_;
  ValueId tuple_;
};

namespace {

DType element_of_storage_class(const Global& storage_class) {
  if (storage_class.name == "UntypedStorage" || storage_class.name == "_UntypedStorage") return DType::UInt8;
  const std::optional<DType> dtype = dtype_of_storage_class(storage_class.name);
  if (!dtype) fail_unsupported("Ingot does not know the storage class {:.100}", storage_class.name);
  return *dtype;
}

void read_sign_flags(const Tree& tree, ValueId metadata, TensorValue& value) {
  const auto* flags = get_if<Dict>(tree, metadata);
  if (flags != nullptr && flags->entries.size() > 64) fail("a tensor is damaged: it has too many flags");
  // PyTorch goes by the presence of a key.
  value.negated = tree.find(metadata, "neg").has_value();
  value.conjugated = tree.find(metadata, "conj").has_value();
}

/// TorchScript wraps lists and dicts in calls that only state their type.
bool is_type_annotation(const Global& function) {
  return function.module == "torch.jit._pickle" &&
         (function.name == "restore_type_tag" || function.name.ends_with("list"));
}

}  // namespace

TensorRebuilder::TensorRebuilder(Contents& contents, std::size_t pickle_size, FindRecord find_record)
    : contents_(contents), tree_(contents.tree), budget_(pickle_size), find_record_(std::move(find_record)) {}

PickleHooks TensorRebuilder::hooks() {
  return {[this](ValueId id) { return resolve(id); },
          [this](ValueId callable, ValueId arguments) { return call(callable, arguments); }};
}

ValueId TensorRebuilder::resolve(ValueId persistent_id) {
  const Arguments id(tree_, persistent_id);
  if (id.get<std::string>(0) == "module") return id[1];
  if (id.get<std::string>(0) != "storage") {
    fail_unsupported("it refers to something other than a storage: {}", describe(tree_, persistent_id));
  }
  const DType dtype = element_of_storage_class(id.get<Global>(1));
  const auto& key = id.get<std::string>(2);
  budget_.spend(key.size());
  const TensorType type = {dtype, {id.get<int64_t>(4)}};
  Tensor& whole = storages_[key];
  if (!whole.defined()) {
    Record record = find_record_(key, type.byte_count());
    record.element = dtype;
    whole = Tensor(contents_.add_record(std::move(record)), dtype, type.shape, {1});
  }
  Tensor storage(whole.storage(), dtype, type.shape, {1});
  if (id.has(5)) {
    const Arguments part(tree_, id[5]);  // the oldest files have views of storages
    storage = Tensor(whole.storage(), dtype, {part.get<int64_t>(2)}, {1}, part.get<int64_t>(1));
  }
  return tree_.add(TensorValue{storage, id.location(3), TensorValue::Kind::Storage});
}

std::optional<ValueId> TensorRebuilder::call(ValueId callable, ValueId arguments) {
  const auto* function = get_if<Global>(tree_, callable);
  if (function == nullptr) return std::nullopt;
  const Arguments list(tree_, arguments);
  if (is_type_annotation(*function)) return list[0];
  std::optional<TensorValue> value = function->module == "torch._tensor" || function->module == "torch.tensor"
                                         ? from_type(list)
                                         : rebuild(callable, list);
  if (!value) return std::nullopt;
  budget_.spend(2 * sizeof(int64_t) * value->tensor.shape().size() + value->location.size());
  return tree_.add(std::move(*value));
}

std::optional<TensorValue> TensorRebuilder::rebuild(ValueId callable, const Arguments& arguments) {
  const auto is = [&](std::string_view name) { return is_global(tree_, callable, "torch._utils", name); };
  if (is("_rebuild_tensor")) return view(arguments, std::nullopt);
  if (is("_rebuild_tensor_v2") || is("_rebuild_tensor_v3")) {
    const bool names_dtype = is("_rebuild_tensor_v3");
    TensorValue value = view(arguments, names_dtype ? std::optional(arguments.dtype(6)) : std::nullopt);
    value.requires_grad = arguments.get<bool>(4);
    const std::size_t metadata = names_dtype ? 7 : 6;
    if (arguments.has(metadata)) read_sign_flags(tree_, arguments[metadata], value);
    return value;
  }
  if (is("_rebuild_qtensor")) {
    // The shape of a packed dtype counts parts of bytes, which a Tensor cannot.
    const DType dtype = arguments.get<TensorValue>(0).tensor.dtype();
    if (dtype == DType::QUInt4x2 || dtype == DType::QUInt2x4) return std::nullopt;
    TensorValue value = view(arguments, std::nullopt);
    value.quantizer = arguments[4];
    return value;
  }
  if (is("_rebuild_parameter") || is("_rebuild_parameter_with_state")) {
    const auto* data = get_if<TensorValue>(tree_, arguments[0]);
    if (data == nullptr || data->subclass) return std::nullopt;
    TensorValue value = *data;
    value.kind = TensorValue::Kind::Parameter;
    value.requires_grad = arguments.get<bool>(1);
    if (arguments.has(3)) value.attributes = arguments[3];
    return value;
  }
  if (is("_rebuild_device_tensor_from_cpu_tensor")) {
    TensorValue value = arguments.get<TensorValue>(0);
    if (value.tensor.dtype() != arguments.dtype(1)) return std::nullopt;
    value.location = arguments.location(2);
    value.requires_grad = arguments.get<bool>(3);
    return value;
  }
  if (is("_rebuild_device_tensor_from_numpy") || is("_rebuild_xla_tensor") || is("_rebuild_mlc_tensor")) {
    return from_numpy(arguments);
  }
  return std::nullopt;
}

TensorValue TensorRebuilder::view(const Arguments& arguments, std::optional<DType> dtype) {
  const auto& storage = arguments.get<TensorValue>(0);
  int64_t offset = 0;
  if (__builtin_add_overflow(storage.tensor.offset(), arguments.get<int64_t>(1), &offset)) offset = -1;
  const Tensor tensor(storage.tensor.storage(), dtype.value_or(storage.tensor.dtype()), arguments.shape(2),
                      arguments.shape(3), offset);
  Record& record = contents_.record_of(tensor);
  if (size_of(tensor.dtype()) > size_of(record.element)) record.element = tensor.dtype();
  return {tensor, storage.location};
}

/// A subclass of Tensor, or a tensor with attributes: (function, class, the function's arguments, state).
std::optional<TensorValue> TensorRebuilder::from_type(const Arguments& arguments) {
  if (arguments.size() != 4) return std::nullopt;
  std::optional<TensorValue> value = rebuild(arguments[0], Arguments(tree_, arguments[2]));
  if (!value) return std::nullopt;
  if (!is_global(tree_, arguments[1], "torch", "Tensor")) value->subclass = arguments[1];
  if (arguments.has(3)) value->attributes = arguments[3];
  return value;
}

/// How torch 1.12 saved tensors of the MPS device: (array, dtype, device, requires_grad).
TensorValue TensorRebuilder::from_numpy(const Arguments& arguments) {
  TensorValue value = {numpy_array(arguments[0]), arguments.location(2)};
  value.requires_grad = arguments.get<bool>(3);
  if (value.tensor.dtype() != arguments.dtype(1)) {
    fail_unsupported("a {} tensor is stored as a NumPy array of {}; load and save it with PyTorch",
                     name_of(arguments.dtype(1)), name_of(value.tensor.dtype()));
  }
  return value;
}

Tensor TensorRebuilder::numpy_array(ValueId id) {
  const auto* array = get_if<Object>(tree_, id);
  if (array == nullptr) fail("a tensor is damaged: {} is no NumPy array", describe(tree_, id));
  // The state is (version, shape, dtype, is_fortran, bytes); protocol 5 passes (bytes, dtype, shape, order).
  const bool has_state = array->state.has_value();
  const Arguments parts(tree_, array->state.value_or(array->arguments));
  const auto& numpy_dtype = parts.get<Object>(has_state ? 2 : 1);
  const auto dtype = dtype_of_numpy_code(Arguments(tree_, numpy_dtype.arguments).get<std::string>(0));
  if (!dtype || !numpy_dtype.state)
    fail_unsupported("a tensor is stored as a NumPy array of no tensor dtype");
  const Shape shape = parts.shape(has_state ? 1 : 2);
  const bool column_major = has_state ? parts.get<bool>(3) : parts.get<std::string>(3) == "F";
  const auto* bytearray = get_if<Object>(tree_, parts[has_state ? 4 : 0]);
  const Bytes& bytes = bytearray != nullptr ? Arguments(tree_, bytearray->arguments).get<Bytes>(0)
                                            : parts.get<Bytes>(has_state ? 4 : 0);

  budget_.spend(bytes.content.size());
  const auto content = std::make_shared<const std::string>(bytes.content);
  Record record = {.name = "NumPy array", .stored = {*content, content}, .size = content->size()};
  record.big_endian = Arguments(tree_, *numpy_dtype.state).get<std::string>(1) == ">";
  record.element = *dtype;
  element_count(shape);  // so that the strides cannot overflow
  Shape strides = row_major_strides(column_major ? Shape(shape.rbegin(), shape.rend()) : shape);
  if (column_major) std::reverse(strides.begin(), strides.end());
  return {contents_.add_record(std::move(record)), *dtype, shape, strides};
}

}  // namespace ingot::checkpoint
