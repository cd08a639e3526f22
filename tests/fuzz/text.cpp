#include <cstdlib>

#include "fuzz/targets.h"
#include "ingot/tokenizer.h"
#include "text/tokenizer/unicode.h"

namespace ingot::fuzz {
namespace {

void use_tokenizer(formats::Bytes input) {
  const Tokenizer tokenizer = Tokenizer::parse(formats::as_text(input));
  std::vector<TokenId> ids =
      tokenizer.encode("<s> It's  12 a\u0301b\u4F60 \U0001F642,\r\naab\uFB01 </s>", true);
  for (TokenId id = 0; id < 16; ++id) ids.push_back(id);
  if (!text::is_utf8(tokenizer.decode(ids))) std::abort();
}

/// Between them they have every kind of step.
Seeds tokenizer_seeds() {
  return {
      R"({"added_tokens":[{"id":5,"content":"<s>","special":true,"lstrip":true,"rstrip":true},{"id":6,"content":"It","single_word":true}],
"normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},{"type":"Prepend","prepend":"_"},{"type":"Replace","pattern":{"String":" "},"content":"_"}]},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Split","pattern":{"Regex":"[^\\s\\w[ab]]+|\\S*"},"behavior":"MergedWithNext","invert":false},{"type":"Digits"},{"type":"ByteLevel"}]},
"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},{"Sequence":{}}],"special_tokens":{"s":{"ids":[5]}}},
"decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},{"type":"Replace","pattern":{"Regex":"_"},"content":" "},{"type":"ByteLevel"},{"type":"Fuse"},{"type":"Strip","content":" ","start":1}]},
"model":{"type":"BPE","byte_fallback":true,"fuse_unk":true,"unk_token":"?","vocab":{"?":0,"a":1,"b":2,"ab":3,"<0xC4>":4,"aab":7},"merges":["a b",["a","ab"]]}})",
      R"({"normalizer":{"type":"Sequence","normalizers":[{"type":"Nmt"},{"type":"Strip"},{"type":"Precompiled","precompiled_charsmap":"DAAAAACAAQBhDQAAAAAAgHgA"}]},
"pre_tokenizer":{"type":"Metaspace","replacement":"_","prepend_scheme":"first"},"decoder":{"type":"Metaspace","replacement":"_"},
"model":{"type":"Unigram","unk_id":0,"byte_fallback":true,"vocab":[["?",0],["_",-1.5],["a",-2],["ab",-2.5],["<0x2C>",0]]}})",
      R"({"normalizer":{"type":"BertNormalizer"},"pre_tokenizer":{"type":"BertPreTokenizer"},"decoder":{"type":"WordPiece"},
"post_processor":{"type":"BertProcessing","cls":["c",1],"sep":["s",2]},
"model":{"type":"WordPiece","unk_token":"?","continuing_subword_prefix":"#","vocab":{"?":0,"a":1,"#a":2,"#b":3}}})",
      R"({"normalizer":{"type":"Sequence","normalizers":[{"type":"NFD"},{"type":"StripAccents"},{"type":"Lowercase"}]},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Whitespace"},{"type":"Punctuation","behavior":"Contiguous"},{"type":"CharDelimiterSplit","delimiter":"a"}]},
"decoder":{"type":"BPEDecoder","suffix":"/"},"model":{"type":"WordLevel","unk_token":"?","vocab":{"?":0,"it":1,"b/":2}}})"};
}

}  // namespace

std::vector<Target> text_targets() { return {{"tokenizer", use_tokenizer, tokenizer_seeds}}; }

}  // namespace ingot::fuzz
