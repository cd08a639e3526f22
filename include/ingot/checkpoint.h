#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/checkpoint_tree.h"
#include "ingot/tensor.h"

// Reads torch.save files, safetensors files and sharded folders, and writes the first two. No code in a file
// is ever run.
namespace ingot::checkpoint {

/// Chooses a device for each location tag in a file ("cpu", "cuda:1", "mps"). By default that is the CPU.
class MapLocation {
 public:
  MapLocation() = default;
  MapLocation(Device device);  // NOLINT(google-explicit-constructor)
  /// "cuda" stands for every CUDA tag that is not listed itself, and "mps:0" for "mps" too. Tags that are not
  /// listed go to the CPU.
  explicit MapLocation(std::map<std::string, Device> table);
  /// Called once per storage, on the thread that loads.
  explicit MapLocation(std::function<Device(const std::string& tag)> function);

  Device operator()(const std::string& tag) const;

 private:
  std::function<Device(const std::string&)> function_;
};

struct LoadOptions {
  MapLocation map_location;
  /// CPU tensors view the file where its layout allows. Writes to them never reach the disk, but other
  /// loads from the same File see them; the file must not be rewritten in place while they live.
  bool mmap = false;
  /// Check the CRC-32 of every record read. Only zip checkpoints have any.
  bool verify = true;
};

struct TensorInfo {
  std::string name;  // the path to the tensor, joined with dots
  DType dtype = DType::Float32;
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  std::size_t storage = 0;  // equal for tensors that share one
  std::size_t storage_bytes = 0;
  std::string location;
};

/// An open checkpoint. Opening reads its structure but no tensor data. Safe to use from any thread.
class File {
 public:
  /// `path` is a checkpoint, an index of shards or the folder that holds either; content decides the format.
  static File open(const std::string& path);

  /// "torch-zip", "torch-legacy", "torchscript", "pickle", "safetensors" or "sharded".
  std::string_view format() const;
  /// In the file's order. A tensor that two paths reach is listed under both.
  const std::vector<TensorInfo>& tensors() const;
  /// One line for each part that is not a tensor, such as "epoch = 3".
  const std::vector<std::string>& other_values() const;

  /// One tensor, as a row-major copy unless it is mapped.
  Tensor load_tensor(const std::string& name, const LoadOptions& options = {}) const;
  /// Every tensor by name, with its strides, offset and shared storage.
  std::map<std::string, Tensor> load_tensors(const LoadOptions& options = {}) const;
  /// Everything, with its nesting.
  Tree load(const LoadOptions& options = {}) const;

  /// For Ingot's own use.
  struct State;
  const State& state() const { return *state_; }

 private:
  File() = default;
  std::shared_ptr<const State> state_;
};

struct SaveOptions {
  /// The tag to write for each TensorValue::location, matched as in MapLocation. Any other becomes "cpu",
  /// which opens on every machine.
  std::map<std::string, std::string> locations;
};

/// Writes safetensors if `path` ends in .safetensors, and torch.save's format for .pt, .pth, .bin, .ckpt and
/// .tar. The write is atomic. Returns a sentence for each kind of thing that the format could not keep.
std::vector<std::string> save(const Tree& tree, const std::string& path, const SaveOptions& options = {});
std::vector<std::string> save(const std::map<std::string, Tensor>& tensors, const std::string& path);
/// Verifies `file` and saves it without holding a copy of it in memory.
std::vector<std::string> convert(const File& file, const std::string& path, const SaveOptions& options = {});

}  // namespace ingot::checkpoint
