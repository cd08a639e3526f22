#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ingot/language_model.h"

// One function per command. Each returns the exit status, or throws.
namespace ingot::cli {

enum ExitStatus : unsigned char { kDone, kOutputsDiffer, kBadInput, kDeviceFailure };

/// Runs a command, and turns what it throws into a message and a status.
int guarded(const std::function<int()>& command);

struct ModelOptions {
  std::string path;
  std::string method;
  std::string device = "auto";
  std::string precision = "default";
  std::vector<std::string> inputs;
  std::vector<std::string> data_files;
  std::string weights;
  std::optional<std::int64_t> max_trips;
  std::optional<std::uint64_t> seed;
};

struct TimingOptions {
  /// 0 for as many as fit in about a second.
  int runs = 0;
  bool json = false;
  /// Where `profile` writes its trace, if anywhere.
  std::string trace;
};

struct ToleranceOptions {
  std::optional<double> relative;
  std::optional<double> absolute;
};

struct TextOptions {
  std::string prompt;
  std::optional<std::string> system;
  std::string tokenizer;
  GenerateOptions generation;
  bool json = false;
};

int generate(const ModelOptions& model, const TextOptions& text);
/// A turn for each line of standard input.
int chat(const ModelOptions& model, const TextOptions& text);
int run_model(const ModelOptions& model, const std::string& output_dir);
int verify(const ModelOptions& model, const ToleranceOptions& tolerance);
int bench(const ModelOptions& model, const TimingOptions& timing);
int profile(const ModelOptions& model, const TimingOptions& timing);
int compare(const ModelOptions& model, const ToleranceOptions& tolerance);
int prepare(const ModelOptions& model);
int inspect(const std::string& path, bool json);
int inspect_as_page(const ModelOptions& model);
void inspect_checkpoint(const std::string& path, bool json);
/// Each of `locations` is FROM=TO.
int convert(const std::string& input, const std::string& output, const std::vector<std::string>& locations);
/// `model` is the old file.
int migrate(const ModelOptions& model, const std::string& new_path, bool with_xnnpack);
/// Hands the command line over to Python, which alone can trace a model or read a .pt2 file.
int export_with_python(const std::vector<std::string>& words);
int list_devices();
/// `only` is one device, or empty for all.
int check_devices(const std::string& only);

}  // namespace ingot::cli
