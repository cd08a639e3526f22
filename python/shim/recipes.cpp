#include "recipes.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/SmallVector.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <string_view>
#include <unordered_map>

namespace ingot::shim {
namespace {

/// A Python number that an operator computes with, rather than a dim or a size.
struct Number {
  int position;
  std::int64_t bits;
};

/// All of a call that a recipe can depend on.
class Signature {
 public:
  Signature(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
    const c10::FunctionSchema& schema = op.schema();
    add(std::bit_cast<std::intptr_t>(&schema));
    add(static_cast<std::int64_t>(c10::get_default_dtype_as_scalartype()));
    for (int position = 0; position < std::ssize(arguments); ++position) {
      const c10::IValue& value = arguments[position];
      if (value.isTensor() && value.toTensor().defined() &&
          value.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) {
        add_operand(position, unwrapped(value.toTensor()));
      } else if ((value.isInt() || value.isDouble()) && takes_operand(*schema.arguments()[position].type())) {
        add_operand(position, value);
      } else {
        add_value(value);
      }
    }
  }

  /// Without the values of the numbers.
  std::string_view key() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(std::int64_t)};
  }

  bool is_repeatable = true;
  c10::SmallVector<at::Tensor, 8> tensors;
  c10::SmallVector<Number, 4> numbers;

 private:
  enum Tag : std::uint8_t {
    kNone,
    kTensor,
    kInt,
    kDouble,
    kBool,
    kString,
    kDevice,
    kList,
    kIntOperand,
    kDoubleOperand
  };

  static bool takes_operand(const c10::Type& type) {
    const auto* optional = type.castRaw<c10::OptionalType>();
    return (optional != nullptr ? *optional->getElementType() : type).kind() == c10::TypeKind::NumberType;
  }

  static c10::IValue unwrapped(const at::Tensor& number) {
    if (number.scalar_type() == c10::kDouble) return *number.const_data_ptr<double>();
    if (number.scalar_type() == c10::kLong) return *number.const_data_ptr<std::int64_t>();
    return number.scalar_type() == c10::kBool ? c10::IValue(*number.const_data_ptr<bool>()) : number;
  }

  template <class... Words>
  void add(Words... words) {
    (words_.push_back(static_cast<std::int64_t>(words)), ...);
  }

  void add_operand(int position, const c10::IValue& value) {
    if (!value.isInt() && !value.isDouble()) return add_value(value);
    add(value.isInt() ? kIntOperand : kDoubleOperand);
    numbers.push_back(
        {position, value.isInt() ? value.toInt() : std::bit_cast<std::int64_t>(value.toDouble())});
  }

  void add_tensor(const at::Tensor& tensor) {
    if (!tensor.defined()) return add(kNone);
    const bool is_reachable = tensor.is_privateuseone() || (tensor.is_cpu() && tensor.dim() == 0);
    is_repeatable &= is_reachable && tensor.layout() == c10::kStrided && !tensor.is_neg() &&
                     !tensor.is_conj() && !tensor._is_zerotensor() &&
                     !tensor.unsafeGetTensorImpl()->is_wrapped_number();
    if (!is_repeatable) return;
    add(kTensor, tensor.scalar_type(), tensor.is_cpu(), tensor.dim());
    words_.append(tensor.sizes().begin(), tensor.sizes().end());
    words_.append(tensor.strides().begin(), tensor.strides().end());
    tensors.push_back(tensor);
  }

  void add_value(const c10::IValue& value) {
    if (value.isTensor()) {
      add_tensor(value.toTensor());
    } else if (value.isNone()) {
      add(kNone);
    } else if (value.isInt()) {
      add(kInt, value.toInt());
    } else if (value.isDouble()) {
      add(kDouble, std::bit_cast<std::int64_t>(value.toDouble()));
    } else if (value.isBool()) {
      add(kBool, value.toBool());
    } else if (value.isDevice()) {
      add(kDevice, value.toDevice().type(), value.toDevice().index());
    } else if (value.isString()) {
      add(kString, value.toStringRef().size());
      words_.append(value.toStringRef().begin(), value.toStringRef().end());
    } else if (value.isList()) {
      add(kList, value.toListRef().size());
      for (const c10::IValue& item : value.toListRef()) add_value(item);
    } else {
      is_repeatable = false;
    }
  }

  c10::SmallVector<std::int64_t, 64> words_;
};

struct Entry {
  Recipe recipe;
  /// As the call had them that the recipe comes from.
  std::vector<Number> numbers;

  bool varies(const Number& number) const { return std::ranges::count(recipe.varying, number.position) > 0; }
  bool serves(const Signature& call) const {
    return std::ranges::equal(numbers, call.numbers, [&](const Number& own, const Number& given) {
      return own.bits == given.bits || varies(own);
    });
  }
};

class Recipes {
 public:
  static Recipes& instance() {
    // Never destroyed: its kernels may outlive the engine's own static objects.
    static auto* const recipes = [] {
      const auto unlock = [] { instance().mutex_.unlock(); };
      pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
      return new Recipes;
    }();
    return *recipes;
  }

  std::shared_ptr<const Entry> find(const Signature& call) {
    const std::scoped_lock lock(mutex_);
    const auto [first, end] = entries_.equal_range(call.key());
    const auto found =
        std::find_if(first, end, [&](const auto& entry) { return entry.second->serves(call); });
    return found == end ? nullptr : found->second;
  }

  void add(const Signature& call, Recipe recipe) {
    // Python forgets what was used longest ago, and soon tells of the rest again.
    constexpr std::size_t kCapacity = 8192;
    constexpr std::size_t kMostForOneKey = 16;
    auto entry =
        std::make_shared<const Entry>(Entry{std::move(recipe), {call.numbers.begin(), call.numbers.end()}});
    Entries dropped;
    const std::scoped_lock lock(mutex_);
    if (entries_.size() == kCapacity) dropped.swap(entries_);
    if (entries_.count(call.key()) == kMostForOneKey)
      dropped.insert(entries_.extract(entries_.find(call.key())));
    entries_.emplace(call.key(), std::move(entry));
  }

  void clear() {
    Entries dropped;
    const std::scoped_lock lock(mutex_);
    dropped.swap(entries_);
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };
  using Entries = std::unordered_multimap<std::string, std::shared_ptr<const Entry>, Hash, std::equal_to<>>;

  std::mutex mutex_;
  Entries entries_;
};

/// Returns false with the stack as it was.
bool repeat(const Entry& entry, Signature& call, torch::jit::Stack& stack, std::size_t argument_count) {
  const Recipe& recipe = entry.recipe;
  c10::SmallVector<void*, 12> inputs;
  c10::SmallVector<void*, 4> outputs;
  for (const at::Tensor& tensor : call.tensors) inputs.push_back(tensor.data_ptr());
  for (Number& number : call.numbers) {
    if (entry.varies(number)) inputs.push_back(&number.bits);
  }
  for (const Recipe::Layout& layout : recipe.made) {
    call.tensors.push_back(
        new_tensor(layout.shape, layout.strides, static_cast<c10::ScalarType>(layout.dtype)));
    outputs.push_back(call.tensors.back().data_ptr());
  }
  for (const int written : recipe.written) outputs.push_back(inputs[written]);
  if (!recipe.run(inputs.data(), outputs.data())) return false;
  torch::jit::drop(stack, argument_count);
  for (const int result : recipe.results)
    stack.emplace_back(result < 0 ? at::Tensor() : call.tensors[result]);
  return true;
}

/// The innermost call that this thread has passed on to Python.
thread_local const Signature* passed_on = nullptr;

}  // namespace

at::Tensor new_tensor(c10::IntArrayRef shape, c10::IntArrayRef strides, c10::ScalarType dtype) {
  return at::detail::empty_strided_generic(shape, strides, c10::GetAllocator(c10::kPrivateUse1),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), dtype);
}

void call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::size_t argument_count = op.schema().arguments().size();
  Signature signature(op, torch::jit::last(*stack, argument_count));
  const std::shared_ptr<const Entry> entry =
      signature.is_repeatable ? Recipes::instance().find(signature) : nullptr;
  if (entry != nullptr && repeat(*entry, signature, *stack, argument_count)) return;

  struct Passing {
    const Signature* outer;
    ~Passing() { passed_on = outer; }
  };
  const Passing passing{
      std::exchange(passed_on, signature.is_repeatable && entry == nullptr ? &signature : nullptr)};
  signature.tensors.clear();
  op.callBoxedForDispatchKey(kPythonKey, *stack);
}

void remember(Recipe recipe) {
  if (passed_on != nullptr) Recipes::instance().add(*passed_on, std::move(recipe));
}

void forget() { Recipes::instance().clear(); }

}  // namespace ingot::shim
