#pragma once

#include <array>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "text/engine.h"

namespace ingot::text {

/// An instance of the model, with the tokens that it has read. The model and the sampler hand each other
/// their results on the device, so a GPU has its next step before the host has seen the last token.
class Sequence {
 public:
  explicit Sequence(std::shared_ptr<const Engine> engine);

  /// How many tokens of this prompt it would not have to read.
  std::size_t known_part_of(std::span<const TokenId> prompt) const;
  /// Reads the others, and sets about choosing the token after them.
  void begin(std::span<const TokenId> prompt, const Sampling& sampling);
  /// `may_go_on` says that the token after this one may be asked for.
  TokenId next(bool may_go_on);

 private:
  Tensor mailbox(DType dtype, Shape shape) const;
  void call(Method& method, std::span<const Tensor> inputs, std::vector<Tensor>& outputs);
  /// For all calls but the last `left`.
  void wait(std::size_t left = 0);
  void wait_for_abandoned_calls();
  void read_chunk(std::span<const TokenId> tokens);
  void choose_token();
  void read_chosen_token();

  std::shared_ptr<const Engine> engine_;
  Device device_;
  /// One for each of the engine's reaches, with one state between them.
  std::vector<Method> forwards_;
  std::array<std::optional<Method>, Samplers::kCount> samplers_;
  int sampler_ = 0;
  std::vector<TokenId> read_;
  /// False from the start of a step to its end, and so after one that has failed.
  bool is_sound_ = true;
  std::deque<Event> calls_;

  std::vector<Tensor> logits_;
  Tensor token_;
  Tensor position_;
  Tensor settings_;
  /// The sampler reads those of one side and writes the others.
  std::array<Tensor, 2> seen_;
  std::array<Tensor, 2> cursors_;
  int side_ = 0;
  /// A token has been chosen, or is being chosen, that `next` has not given yet.
  bool has_choice_ = false;
  bool is_first_choice_ = false;
  TokenId last_given_ = 0;
};

/// Keeps the sequences that no text uses, so that a new text allocates nothing and may find its start read.
class SequencePool : public std::enable_shared_from_this<SequencePool> {
 public:
  explicit SequencePool(std::shared_ptr<const Engine> engine);
  /// It comes back with its last reference.
  std::shared_ptr<Sequence> lease(std::span<const TokenId> prompt);

 private:
  void take_back(std::unique_ptr<Sequence> sequence);

  std::shared_ptr<const Engine> engine_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Sequence>> idle_;
};

}  // namespace ingot::text
