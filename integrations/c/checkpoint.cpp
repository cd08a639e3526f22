#include "handles.h"

using namespace ingot::c;

namespace {

std::vector<std::string> tensor_names_in(const ingot::checkpoint::File& file) {
  std::vector<std::string> names;
  for (const ingot::checkpoint::TensorInfo& info : file.tensors()) names.push_back(info.name);
  return names;
}

}  // namespace

struct ingot_checkpoint {
  static constexpr Kind kKind = Kind::Checkpoint;
  explicit ingot_checkpoint(ingot::checkpoint::File opened) : file(std::move(opened)) {}
  Kind kind = kKind;
  ingot::checkpoint::File file;
  Names names{tensor_names_in(file)};
};

ingot_status ingot_checkpoint_open(const char* path, ingot_checkpoint** checkpoint) {
  return guarded(__func__, [&] {
    ingot_checkpoint*& result = required(checkpoint, "checkpoint");
    result = new ingot_checkpoint(ingot::checkpoint::File::open(text(path, "path")));
  });
}

ingot_status ingot_checkpoint_names(const ingot_checkpoint* checkpoint, const char* const** names,
                                    size_t* count) {
  return guarded(__func__,
                 [&] { give_list(checked(checkpoint, "checkpoint").names.pointers(), names, count); });
}

ingot_status ingot_checkpoint_load(const ingot_checkpoint* checkpoint, const char* name, const char* device,
                                   ingot_tensor** tensor) {
  return guarded(__func__, [&] {
    ingot_tensor*& result = required(tensor, "tensor");
    const ingot::checkpoint::File& file = checked(checkpoint, "checkpoint").file;
    const ingot::checkpoint::LoadOptions options{ingot::Device::open(text(device, "device"))};
    result = new ingot_tensor{.tensor = file.load_tensor(text(name, "name"), options)};
  });
}

ingot_status ingot_checkpoint_release(ingot_checkpoint* checkpoint) { return release(__func__, checkpoint); }

ingot_status ingot_checkpoint_save(const char* path, const char* const* names, ingot_tensor* const* tensors,
                                   size_t count) {
  return guarded(__func__, [&] {
    std::map<std::string, ingot::Tensor> named;
    for (std::size_t i = 0; i < count; ++i) {
      const std::string name = text(items(names, count, "names")[i], "a name");
      if (!named.emplace(name, checked(items(tensors, count, "tensors")[i], "a tensor").tensor).second)
        ingot::fail("two tensors are named '{}'", name);
    }
    for (const std::string& loss : ingot::checkpoint::save(named, text(path, "path"))) ingot::notice(loss);
  });
}
