// The device, and what it makes apart from command queues.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "resources.h"

namespace stand_in {
namespace {

constexpr std::size_t kLongestBuffer = std::size_t{1} << 30;
constexpr std::size_t kBufferAlignment = 256;

std::size_t page_bytes() { return sysconf(_SC_PAGESIZE); }
std::size_t rounded_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

struct CompileOptions final : Object {
  Method method_for(std::string_view selector) override {
    if (selector == "init") return giving(this);
    if (selector == "setFastMathEnabled:")
      return [this](const Arguments& given) {
        return Word{settings.has_fast_math = (given.words[0] & 0xff) != 0};
      };
    if (selector == "setLanguageVersion:") {
      return [this](const Arguments& given) {
        settings.version = static_cast<int>((given.words[0] >> 16) * 100 + (given.words[0] & 0xffff) * 10);
        return Reply();
      };
    }
    if (has_quirk("macos13")) return {};
    if (selector == "setMathMode:")
      return [this](const Arguments& given) { return Word{settings.has_fast_math = given.words[0] != 0}; };
    if (selector == "setMathFloatingPointFunctions:") return giving({});
    return {};
  }
  CompileSettings settings{300, true};
};

struct Function final : Object {
  explicit Function(std::shared_ptr<const Kernel> compiled) : kernel(std::move(compiled)) {}
  Method method_for(std::string_view /*selector*/) override { return {}; }
  std::shared_ptr<const Kernel> kernel;
};

struct Library final : Object {
  explicit Library(Kernel compiled) : kernel(std::make_shared<const Kernel>(std::move(compiled))) {}
  Method method_for(std::string_view selector) override {
    if (selector != "newFunctionWithName:") return {};
    return [this](const Arguments& given) {
      return object_of<String>(given.words[0], "a string").text == kernel->name ? new Function(kernel)
                                                                                : nullptr;
    };
  }
  std::shared_ptr<const Kernel> kernel;
};

Reply new_library(const Arguments& given) {
  const std::string source = object_of<String>(given.words[0], "a string").text;
  const CompileSettings settings = object_of<CompileOptions>(given.words[1], "compile options").settings;
  require(settings.version <= (has_quirk("macos13") ? 300 : 320),
          "this system does not know that language version");
  std::string errors;
  Kernel kernel;
  without_lock([&] { kernel = compile(source, settings, errors); });
  if (kernel.entry != nullptr) return new Library(std::move(kernel));
  *reinterpret_cast<Object**>(given.words[2]) = new_error(3, errors);
  return {};
}

Reply new_buffer(const void* bytes, std::size_t length, Word options) {
  require(length > 0 && length <= kLongestBuffer, "a buffer's length is 0 or past maxBufferLength");
  return has_quirk("no_memory") ? nullptr : new Buffer(length, options, bytes);
}

Reply new_buffer_without_copy(const Arguments& given) {
  require(given.words[0] % page_bytes() == 0 && given.words[1] % page_bytes() == 0,
          "a buffer without a copy must be of whole pages");
  require(given.words[3] == 0, "deallocators are not emulated");
  return new_buffer(reinterpret_cast<const void*>(given.words[0]), given.words[1], given.words[2]);
}

Word supports_family(const Arguments& given) {
  const Word family = given.words[0];
  if (has_quirk("virtual")) return Word{family == 2002 || (family > 1000 && family <= 1005)};
  if (has_quirk("simulator")) return Word{family == 1001 || family == 1002};
  return Word{family == 5001 || (family > 1000 && family <= (has_quirk("a13") ? 1006 : 1008))};
}

struct Device final : Object {
  ~Device() override { violation("the device is released once too often"); }
  Method method_for(std::string_view selector) override {
    if (selector == "name") return [](const Arguments&) { return new_string("Emulated GPU"); };
    if (selector == "registryID") return giving(Word{1});
    if (selector == "architecture" && !has_quirk("macos13")) return giving({});
    if (selector == "supportsFamily:") return supports_family;
    if (selector == "maxBufferLength") return giving(kLongestBuffer);
    if (selector == "maxThreadgroupMemoryLength") return giving(kThreadgroupBytes);
    if (selector == "newCommandQueue") return [](const Arguments&) { return new_command_queue(); };
    if (selector == "newBufferWithLength:options:")
      return [](const Arguments& given) { return new_buffer(nullptr, given.words[0], given.words[1]); };
    if (selector == "newBufferWithBytesNoCopy:length:options:deallocator:") return new_buffer_without_copy;
    if (selector == "newLibraryWithSource:options:error:") return new_library;
    if (selector == "newComputePipelineStateWithFunction:error:")
      return [](const Arguments& given) {
        return new PipelineState(object_of<Function>(given.words[0], "a function").kernel);
      };
    return {};
  }
};

}  // namespace

Buffer::Buffer(std::size_t length, Word options, const void* bytes)
    : length_(length),
      storage_mode_(options >> 4 & 15),
      borrowed_(bytes),
      mapped_bytes_(rounded_up(length, page_bytes())),
      lead_(mapped_bytes_ - rounded_up(length, kBufferAlignment)) {
  const int file = memfd_create("buffer", MFD_CLOEXEC);
  require(file >= 0 && ftruncate(file, static_cast<off_t>(mapped_bytes_)) == 0, "the host is out of memory");
  host_ = static_cast<std::byte*>(mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  on_gpu_ =
      static_cast<std::byte*>(mmap(nullptr, mapped_bytes_ + page_bytes(), PROT_NONE, MAP_SHARED, file, 0));
  close(file);
  require(host_ != MAP_FAILED && on_gpu_ != MAP_FAILED, "the host is out of memory");
  // Private pages cannot be mapped twice, so these are copied after all, and may only be read.
  if (bytes != nullptr) std::memcpy(host_, bytes, length);
}

Buffer::~Buffer() {
  munmap(host_, mapped_bytes_);
  munmap(on_gpu_, mapped_bytes_ + page_bytes());
}

Object::Method Buffer::method_for(std::string_view selector) {
  if (selector == "contents") {
    return [this](const Arguments&) {
      require(storage_mode_ == 0, "the contents of a private buffer are asked for");
      return borrowed_ != nullptr ? borrowed_ : host_ + lead_;
    };
  }
  if (selector == "gpuAddress") return giving(on_gpu_ + lead_);
  if (selector == "length") return giving(length_);
  if (selector == "storageMode") return giving(storage_mode_);
  if (selector == "device") return giving(default_device());
  return {};
}

void Buffer::allow(Word usage) const {
  const bool writes = (usage & 2) != 0;
  require(borrowed_ == nullptr || !writes, "writing to a buffer without a copy is not emulated");
  require(borrowed_ == nullptr || usage == 0 || msync(const_cast<void*>(borrowed_), length_, MS_ASYNC) == 0,
          "the pages under a buffer have been unmapped");
  mprotect(on_gpu_, mapped_bytes_, (usage != 0 ? PROT_READ : PROT_NONE) | (writes ? PROT_WRITE : PROT_NONE));
}

std::size_t PipelineState::most_threads() const { return kernel->most_threads; }

Object::Method PipelineState::method_for(std::string_view selector) {
  if (selector == "maxTotalThreadsPerThreadgroup") return giving(most_threads());
  if (selector == "threadExecutionWidth") return giving(Word{kLanes});
  return {};
}

Object* default_device() {
  static auto* const device = new Device;
  return device;
}

Object* new_compile_options() { return new CompileOptions; }

}  // namespace stand_in
