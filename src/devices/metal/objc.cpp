#include "devices/metal/objc.h"

#include "core/fail.h"
#include "core/os.h"

namespace ingot::metal {
namespace {

os::Library open_system_library(const std::string& folder, const std::string& name) {
  std::string failure;
  const std::optional<os::Library> library = os::Library::open({folder + name, name}, failure);
  if (!library) fail_device("Metal needs macOS 13 or iOS 16, or later: {}", failure);
  return *library;
}

template <class Function>
void look_up(const os::Library& library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(library.symbol(name));
  if (function == nullptr) fail_device("this system's Metal lacks {}", name);
}

Runtime open_runtime() {
  const os::Library metal = open_system_library("/System/Library/Frameworks/Metal.framework/", "Metal");
  const os::Library objc = open_system_library("/usr/lib/", "libobjc.A.dylib");
  // On macOS a process without this has no default device.
  std::string unused;
  os::Library::open({"/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"}, unused);
  Runtime found{};
  look_up(objc, "objc_getClass", found.find_class);
  look_up(objc, "sel_registerName", found.selector);
  look_up(objc, "objc_msgSend", found.send);
  look_up(objc, "objc_retain", found.retain);
  look_up(objc, "objc_release", found.release);
  look_up(objc, "objc_autoreleasePoolPush", found.push_pool);
  look_up(objc, "objc_autoreleasePoolPop", found.pop_pool);
  look_up(metal, "MTLCreateSystemDefaultDevice", found.create_default_device);
  return found;
}

}  // namespace

const Runtime& runtime() {
  static const Runtime opened = open_runtime();
  return opened;
}

Owned adopt(Id object) {
  const auto release = [](Id owned) {
    const AutoreleasePool pool;
    runtime().release(owned);
  };
  return object == nullptr ? Owned() : Owned(object, release);
}

Owned retain(Id object) { return adopt(runtime().retain(object)); }

}  // namespace ingot::metal
