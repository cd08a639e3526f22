// Errors, notices and devices.
#include <array>

#include "handles.h"
#include "ingot/cache.h"

namespace ingot::c {
namespace {

/// Of a fixed size, so that reporting a failed allocation needs none.
thread_local std::array<char, 4096> last_error{};

ingot_status note_failure(const char* function, const char* message, ingot_status status) {
  char* end = fmt::format_to_n(last_error.data(), last_error.size() - 1, "{}: {}", function, message).out;
  // A long message must not end in part of a character.
  if (end == &last_error.back()) {
    while (end != last_error.data() && static_cast<unsigned char>(end[-1]) >= 0x80) --end;
  }
  *end = '\0';
  return status;
}

ingot_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::BadInput: break;
    case ErrorKind::Unsupported: return INGOT_UNSUPPORTED;
    case ErrorKind::Device: return INGOT_DEVICE_FAILURE;
    case ErrorKind::Cancelled: return INGOT_CANCELLED;
  }
  return INGOT_BAD_INPUT;
}

const char* name_of_kind(Kind kind) {
  switch (kind) {
    case Kind::Tensor: return "a tensor";
    case Kind::Options: return "a set of options";
    case Kind::Program: return "a program";
    case Kind::Method: return "a method";
    case Kind::Event: return "an event";
    case Kind::Checkpoint: return "a checkpoint";
    case Kind::LanguageModel: return "a language model";
    case Kind::GenerateOptions: return "a set of options for generating";
    case Kind::Generation: return "a generation";
    case Kind::Chat: return "a chat";
  }
  return "no handle of Ingot's";
}

struct DeviceList {
  DeviceList() {
    for (const DeviceInfo& info : devices)
      entries.push_back({info.name.c_str(), info.description.c_str(), info.available});
  }
  std::vector<DeviceInfo> devices = Device::list();
  std::vector<ingot_device_info> entries;
};

}  // namespace

ingot_status status_of_failure(const char* function) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return note_failure(function, error.what(), status_of(error.kind()));
  } catch (const std::bad_alloc&) {
    return note_failure(function, "out of host memory", INGOT_DEVICE_FAILURE);
  } catch (const std::exception& error) {
    return note_failure(function, error.what(), INGOT_BAD_INPUT);
  } catch (...) {
    return note_failure(function, "a callback or a driver threw an exception", INGOT_DEVICE_FAILURE);
  }
}

void fail_kind(const char* name, Kind found, Kind wanted) {
  fail("{} is {}, but must be {}", name, name_of_kind(found), name_of_kind(wanted));
}

}  // namespace ingot::c

using namespace ingot::c;

const char* ingot_last_error() { return last_error.data(); }

ingot_status ingot_set_notice_handler(void (*handler)(const char*, void*), void* context) {
  return guarded(__func__, [&] {
    if (handler == nullptr) return ingot::set_notice_handler({});
    ingot::set_notice_handler(
        [=](std::string_view message) { handler(std::string(message).c_str(), context); });
  });
}

ingot_status ingot_set_cache_dir(const char* folder) {
  return guarded(__func__, [&] { ingot::set_cache_dir(text(folder, "folder")); });
}

ingot_status ingot_list_devices(const ingot_device_info** devices, size_t* count) {
  return guarded(__func__, [&] {
    static const auto& list = *new DeviceList;
    give_list(list.entries, devices, count);
  });
}
