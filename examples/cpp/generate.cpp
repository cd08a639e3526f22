// Generates text with a program that examples/generate.py wrote, for a model with a SentencePiece tokenizer.
#include <ingot/ingot.h>
#include <sentencepiece_processor.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

constexpr std::size_t kMaxTokens = 100;

/// Decoder-only models start a text with a mark; T5, which has none, ends the prompt with one.
std::vector<std::int64_t> encode(const sentencepiece::SentencePieceProcessor& tokenizer, const char* text) {
  std::vector<int> pieces = tokenizer.EncodeAsIds(text);
  if (tokenizer.bos_id() >= 0) {
    pieces.insert(pieces.begin(), tokenizer.bos_id());
  } else {
    pieces.push_back(tokenizer.eos_id());
  }
  return {pieces.begin(), pieces.end()};
}

/// A model may have more logits than its tokenizer has pieces.
std::int64_t likeliest(const ingot::Tensor& logits, std::int64_t pieces) {
  const ingot::Tensor host = logits.to(ingot::Device::cpu());
  const auto* first = static_cast<const float*>(host.data());
  return std::max_element(first, first + std::min(pieces, host.element_count())) - first;
}

std::vector<int> generate(const ingot::Program& program, std::vector<std::int64_t> prompt,
                          const sentencepiece::SentencePieceProcessor& tokenizer) {
  using ingot::DType;
  using ingot::Tensor;
  ingot::Method prefill = program.method("prefill");
  ingot::Method decode = program.method_sharing_state("decode", prefill);
  const std::int64_t capacity = prefill.inputs().at(0).shape.at(1);

  const Tensor tokens = Tensor::wrap(prompt.data(), DType::Int64, {1, std::ssize(prompt)});
  std::vector<Tensor> outputs = prefill.run({&tokens, 1});
  std::int64_t token = 0;
  std::int64_t position = 0;
  const Tensor step[] = {Tensor::wrap(&token, DType::Int64, {1, 1}),
                         Tensor::wrap(&position, DType::Int64, {})};
  step[1].copy_from(outputs.at(1));

  std::vector<int> text;
  while ((token = likeliest(outputs[0], tokenizer.GetPieceSize())) != tokenizer.eos_id()) {
    text.push_back(static_cast<int>(token));
    if (text.size() == kMaxTokens || position == capacity) break;
    decode.run(step, outputs);
    ++position;
  }
  return text;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: generate MODEL.pte TOKENIZER.model PROMPT\n", stderr);
    return 2;
  }
  sentencepiece::SentencePieceProcessor tokenizer;
  if (const auto status = tokenizer.Load(argv[2]); !status.ok()) {
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    return 2;
  }
  try {
    const std::vector<int> text =
        generate(ingot::Program::load(argv[1]), encode(tokenizer, argv[3]), tokenizer);
    std::puts(tokenizer.DecodeIds(text).c_str());
  } catch (const ingot::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
