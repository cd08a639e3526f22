#pragma once

#ifdef _WIN32
#define INGOT_API __declspec(dllexport)
#else
#define INGOT_API __attribute__((visibility("default")))
#endif

#include <cstring>
#include <exception>
#include <span>

#include "ingot/checkpoint.h"
#include "ingot/program.h"
#include "ingot_c.h"
#include "ingot_internal/errors.h"
#include "ingot_internal/types.h"

// What the functions of the C interface share.
namespace ingot::c {

/// Each handle starts with one, since to a Swift or Python caller all handles have one type.
enum class Kind : std::uint32_t {
  Tensor = 0x1960'7001,
  Options,
  Program,
  Method,
  Event,
  Checkpoint,
  LanguageModel,
  GenerateOptions,
  Generation,
  Chat
};

/// Strings, and an array that points at them.
class Names {
 public:
  explicit Names(std::vector<std::string> names) : names_(std::move(names)) {
    for (const std::string& name : names_) pointers_.push_back(name.c_str());
  }
  Names(const Names&) = delete;
  Names& operator=(const Names&) = delete;

  const std::vector<const char*>& pointers() const { return pointers_; }

 private:
  std::vector<std::string> names_;
  std::vector<const char*> pointers_;
};

/// Notes the exception in flight for ingot_last_error.
ingot_status status_of_failure(const char* function) noexcept;

template <class Work>
ingot_status guarded(const char* function, const Work& work) noexcept {
  try {
    work();
    return INGOT_OK;
  } catch (...) {
    return status_of_failure(function);
  }
}

template <class Pointee>
Pointee& required(Pointee* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is null", name);
  return *pointer;
}

inline std::string text(const char* pointer, const char* name) { return &required(pointer, name); }

template <class Item>
std::span<Item> items(Item* first, std::size_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

template <class Item>
void give_list(const std::vector<Item>& list, const Item** first, std::size_t* count) {
  required(first, "the place for the list");
  required(count, "count") = list.size();
  *first = list.data();
}

[[noreturn]] void fail_kind(const char* name, Kind found, Kind wanted);

template <class Handle>
Handle& checked(Handle* handle, const char* name) {
  Kind found{};
  std::memcpy(&found, static_cast<const void*>(&required(handle, name)), sizeof(found));
  if (found != Handle::kKind) fail_kind(name, found, Handle::kKind);
  return *handle;
}

template <class Handle>
ingot_status release(const char* function, Handle* handle) {
  return handle == nullptr ? INGOT_OK : guarded(function, [&] { delete &checked(handle, "the handle"); });
}

/// Frees the caller's memory when the last reference goes, but only once the call that took it has succeeded.
struct Loan {
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (free_memory != nullptr) free_memory(context);
  }
  void accept(ingot_free_function function, void* given) {
    free_memory = function;
    context = given;
  }

  ingot_free_function free_memory = nullptr;
  void* context = nullptr;
};

/// The defaults for null.
LoadOptions options_in(const ingot_options* options);

/// Views memory as ingot_tensor_wrap does.
Tensor view_of(const ingot_tensor_info& view, const std::shared_ptr<Loan>& loan);

}  // namespace ingot::c

struct ingot_options {
  static constexpr ingot::c::Kind kKind = ingot::c::Kind::Options;
  ingot::c::Kind kind = kKind;
  ingot::LoadOptions options;
};

struct ingot_tensor {
  static constexpr ingot::c::Kind kKind = ingot::c::Kind::Tensor;
  ingot::c::Kind kind = kKind;
  ingot::Tensor tensor;
};
