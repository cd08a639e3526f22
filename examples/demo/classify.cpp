// Classifies a picture with an ImageNet network, through Ingot's public API alone.
#include <ingot/checkpoint.h>
#include <ingot/ingot.h>
#include <stb_image.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

namespace {

constexpr int kSide = 224;
constexpr int kChannels = 3;

class Picture {
 public:
  explicit Picture(const std::string& path)
      : pixels_(stbi_load(path.c_str(), &width_, &height_, nullptr, kChannels), stbi_image_free) {
    if (!pixels_) throw std::runtime_error(path + ": cannot read the picture: " + stbi_failure_reason());
  }

  /// The middle of the picture, scaled and normalised as the network was trained.
  ingot::Tensor as_input() const {
    constexpr std::array<float, kChannels> kMean{0.485F, 0.456F, 0.406F};
    constexpr std::array<float, kChannels> kDeviation{0.229F, 0.224F, 0.225F};
    const ingot::Tensor input = ingot::Tensor::empty(ingot::DType::Float32, {1, kChannels, kSide, kSide});
    auto* next = static_cast<float*>(input.data());
    for (int channel = 0; channel < kChannels; ++channel) {
      for (int y = 0; y < kSide; ++y) {
        for (int x = 0; x < kSide; ++x) {
          *next++ = (average(channel, y, x) - kMean[channel]) / kDeviation[channel];
        }
      }
    }
    return input;
  }

 private:
  /// The first pixel under the input's row or column `index`, along a side of `extent` pixels.
  int edge(int index, int extent) const {
    const double crop = 0.875 * std::min(width_, height_);
    return static_cast<int>((extent - crop) / 2 + index * crop / kSide);
  }

  float average(int channel, int y, int x) const {
    const int top = edge(y, height_);
    const int left = edge(x, width_);
    const int rows = std::max(edge(y + 1, height_) - top, 1);
    const int columns = std::max(edge(x + 1, width_) - left, 1);
    float sum = 0;
    for (std::ptrdiff_t row = top; row < top + rows; ++row) {
      for (int column = left; column < left + columns; ++column) {
        sum += static_cast<float>(pixels_.get()[(row * width_ + column) * kChannels + channel]);
      }
    }
    return sum / static_cast<float>(rows * columns * 255);
  }

  int width_ = 0;
  int height_ = 0;
  std::unique_ptr<stbi_uc, void (*)(void*)> pixels_;
};

template <class Work>
double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void print_best_labels(const ingot::Tensor& on_host, const nlohmann::json& labels) {
  const std::span logits(static_cast<const float*>(on_host.data()), on_host.element_count());
  std::vector<int> classes(logits.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::sort(classes.begin(), classes.end(), [&](int a, int b) { return logits[a] > logits[b]; });
  const auto odds = [&](int index) { return std::exp(double{logits[index] - logits[classes[0]]}); };
  double total = 0;
  for (const int index : classes) total += odds(index);
  classes.resize(std::min<std::size_t>(classes.size(), 5));
  for (const int index : classes) {
    const std::string label = labels.at(std::to_string(index));
    std::printf("  %5.1f%%  %s\n", 100 * odds(index) / total, label.c_str());
  }
}

void classify(const std::string& program, const std::string& weights, const std::string& config,
              const std::string& picture) {
  const nlohmann::json labels = nlohmann::json::parse(std::ifstream(config)).at("id2label");
  const ingot::Device device = ingot::Device::open("auto");
  const std::vector inputs{Picture(picture).as_input().to(device)};

  ingot::LoadOptions options{.device = device};
  options.weights = ingot::checkpoint::File::open(weights).load_tensors({.mmap = true});
  ingot::Method forward = ingot::Program::load(program, options).method();

  std::vector<ingot::Tensor> outputs;
  const auto run = [&] { forward.run(inputs, outputs); };
  const double first = milliseconds(run);
  std::array<double, 11> later{};
  for (double& time : later) time = milliseconds(run);
  std::sort(later.begin(), later.end());

  std::printf("%s shows:\n", picture.c_str());
  print_best_labels(outputs.at(0).to(ingot::Device::cpu()), labels);
  std::printf("Device: %s (%s)\n", device.name().c_str(), device.description().c_str());
  std::printf("Time: %.2f ms a picture, after %.0f ms to compile and run once\n", later[later.size() / 2],
              first);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: classify PROGRAM.pte WEIGHTS.safetensors CONFIG.json PICTURE\n", stderr);
    return 2;
  }
  try {
    classify(argv[1], argv[2], argv[3], argv[4]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "classify: %s\n", error.what());
    return 2;
  }
}
