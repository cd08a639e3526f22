#include "text/sequence.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/backend.h"
#include "core/cancellation.h"
#include "core/device_use.h"
#include "core/fork.h"

namespace ingot::text {
namespace {

constexpr std::size_t kMostIdleSequences = 4;

void upload_to(const Tensor& tensor, const void* source) {
  usable_backend(tensor.device()).upload(tensor.data(), source, tensor.byte_count());
}

}  // namespace

Sequence::Sequence(std::shared_ptr<const Engine> engine)
    : engine_(std::move(engine)),
      device_(engine_->program.device()),
      forwards_(engine_->instances()),
      token_(mailbox(DType::Int64, {1, 1})),
      position_(mailbox(DType::Int64, {1})),
      settings_(mailbox(DType::Float32, {5})),
      cursors_{mailbox(DType::Int64, {3}), mailbox(DType::Int64, {3})} {
  for (Tensor& seen : seen_) {
    seen = Tensor::empty(DType::Bool, engine_->facts.logits.shape, device_);
    device_.backend().fill_zero(seen.data(), seen.byte_count());
  }
}

Tensor Sequence::mailbox(DType dtype, Shape shape) const {
  const auto storage = usable_backend(device_).allocate_mailbox(TensorType{dtype, shape}.byte_count());
  return Tensor::wrap(storage->address, dtype, std::move(shape), device_, storage);
}

void Sequence::call(Method& method, std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  if (device_ == Device::cpu()) {
    method.run(inputs, outputs);
  } else {
    calls_.push_back(method.start(inputs, outputs));
  }
}

void Sequence::wait(std::size_t left) {
  for (; calls_.size() > left; calls_.pop_front()) calls_.front().wait();
}

/// Nobody wants their results, but a failure among them has left the state in doubt.
void Sequence::wait_for_abandoned_calls() {
  for (; !calls_.empty(); calls_.pop_front()) {
    try {
      calls_.front().wait();
    } catch (const Error&) {
      if (!calls_.front().is_done()) throw;
      is_sound_ = false;
    }
  }
}

std::size_t Sequence::known_part_of(std::span<const TokenId> prompt) const {
  if (!is_sound_ || prompt.empty()) return 0;
  // The last token is read in any case, for its logits.
  const std::size_t common =
      std::ranges::mismatch(read_, prompt.first(prompt.size() - 1)).in1 - read_.begin();
  return engine_->facts.can_rewind || common == read_.size() ? common : 0;
}

void Sequence::begin(std::span<const TokenId> prompt, const Sampling& sampling) {
  const ModelFacts& facts = engine_->facts;
  wait_for_abandoned_calls();
  const std::size_t known = known_part_of(prompt);
  const bool needs_reset = !std::exchange(is_sound_, false) || (known < read_.size() && !facts.can_rewind);
  if (needs_reset) forwards_.front().reset_state();
  read_.resize(known);

  sampler_ = Samplers::index_for(sampling);
  if (!samplers_[sampler_]) samplers_[sampler_] = engine_->samplers.instance(sampler_);
  upload_to(settings_, sampling.settings().data());
  const std::array<std::int64_t, 3> cursor{std::bit_cast<std::int64_t>(sampling.seed), std::ssize(prompt), 0};
  upload_to(cursors_[side_], cursor.data());
  if (sampling.repetition_penalty != 1) {
    std::vector<std::uint8_t> seen(facts.logits.shape[0]);
    for (const TokenId id : prompt) seen[id] = 1;
    upload_to(seen_[side_], seen.data());
  }

  while (read_.size() < prompt.size()) {
    wait(1);
    stop_if_cancelled();
    const std::span rest = prompt.subspan(read_.size());
    read_chunk(rest.first(std::min<std::size_t>(rest.size(), facts.chunk_length)));
  }
  choose_token();
  is_first_choice_ = is_sound_ = true;
}

void Sequence::read_chunk(std::span<const TokenId> tokens) {
  const std::vector<std::int64_t> ids(tokens.begin(), tokens.end());
  std::vector<std::int64_t> positions(engine_->facts.takes_all_positions ? ids.size() : 1);
  std::iota(positions.begin(), positions.end(), std::ssize(read_));
  const std::array inputs{mailbox(DType::Int64, {1, std::ssize(ids)}),
                          mailbox(DType::Int64, {std::ssize(positions)})};
  upload_to(inputs[0], ids.data());
  upload_to(inputs[1], positions.data());
  call(forwards_[engine_->reach_for(std::ssize(read_) + std::ssize(ids))], inputs, logits_);
  read_.insert(read_.end(), tokens.begin(), tokens.end());
}

void Sequence::choose_token() {
  const Tensor& rows = logits_[0];
  const Shape& shape = engine_->facts.logits.shape;
  if (rows.shape().back() != shape[0] || rows.element_count() == 0)
    fail("the model gave no row of {} logits", shape[0]);
  const Tensor last_row(rows.storage(), rows.dtype(), shape, {1},
                        rows.offset() + rows.element_count() - shape[0]);
  const std::array inputs{last_row, seen_[side_], settings_, cursors_[side_]};
  side_ = 1 - side_;
  std::vector outputs{token_, position_, cursors_[side_], seen_[side_]};
  call(samplers_[sampler_].value(), inputs, outputs);
  has_choice_ = true;
}

void Sequence::read_chosen_token() {
  call(forwards_[engine_->reach_for(std::ssize(read_) + 1)], std::array{token_, position_}, logits_);
  choose_token();
}

TokenId Sequence::next(bool may_go_on) {
  is_sound_ = false;
  if (!has_choice_) {
    read_chosen_token();
    read_.push_back(last_given_);
  }
  const Tensor cursor = cursors_[side_];
  const std::size_t calls_so_far = calls_.size();
  // The first token must not wait while the step after it is compiled.
  const bool runs_ahead = !std::exchange(is_first_choice_, false) && may_go_on && device_ != Device::cpu();
  has_choice_ = false;
  if (runs_ahead) read_chosen_token();
  wait(calls_.size() - calls_so_far);

  std::array<std::int64_t, 3> chosen{};
  device_.backend().download(chosen.data(), cursor.data(), cursor.byte_count());
  if (chosen[2] < 0)
    fail("the model's logits are not finite. If its weights are float16, export it with --weights bf16");
  last_given_ = static_cast<TokenId>(chosen[2]);
  if (runs_ahead) read_.push_back(last_given_);
  is_sound_ = true;
  return last_given_;
}

SequencePool::SequencePool(std::shared_ptr<const Engine> engine) : engine_(std::move(engine)) {
  idle_.reserve(kMostIdleSequences);  // so that taking one back cannot fail
}

std::shared_ptr<Sequence> SequencePool::lease(std::span<const TokenId> prompt) {
  std::unique_ptr<Sequence> sequence;
  {
    const std::scoped_lock lock(mutex_);
    const auto best =
        std::ranges::max_element(idle_, {}, [&](const auto& idle) { return idle->known_part_of(prompt); });
    if (best != idle_.end()) {
      sequence = std::move(*best);
      idle_.erase(best);
    }
  }
  if (!sequence) sequence = std::make_unique<Sequence>(engine_);
  return {sequence.release(), [pool = weak_from_this()](Sequence* used) {
            std::unique_ptr<Sequence> owned(used);
            if (const std::shared_ptr<SequencePool> home = pool.lock()) home->take_back(std::move(owned));
          }};
}

void SequencePool::take_back(std::unique_ptr<Sequence> sequence) {
  // In a forked child, another thread may have held the lock.
  if (was_forked_in_a_call()) return;
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMostIdleSequences) idle_.push_back(std::move(sequence));
}

}  // namespace ingot::text
