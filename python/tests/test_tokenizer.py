"""The tokenizer gives the ids and the texts of the `tokenizers` package."""

import json
import random

import pytest
import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors, trainers

import ingot
from helpers import PROJECT, download

WORDS = (PROJECT / "LICENSE").read_text().split()
SPECIAL = ["<unk>", "<s>", "</s>"]
RANGES = [
    (0x20, 0x7E),
    (0xA0, 0x24F),  # Latin
    (0x300, 0x36F),  # combining marks
    (0x370, 0x4FF),  # Greek and Cyrillic
    (0x621, 0x669),  # Arabic, with its digits
    (0x901, 0x96F),  # Devanagari
    (0x1100, 0x11FF),  # the parts of Hangul syllables
    (0x2000, 0x2064),  # spaces and punctuation
    (0x2150, 0x2182),  # fractions and numerals
    (0x3041, 0x30FF),  # kana
    (0x4E00, 0x9FA5),
    (0xAC00, 0xD7A3),
    (0xFF01, 0xFF9F),  # full and half width
    (0x1F300, 0x1F64F),  # emoji
]
FRAGMENTS = [
    *[
        "'s",
        "'LL",
        "n't",
        "\n",
        "\r\n",
        "\t",
        "\n\n",
        "\x00",
        "\x85",
        "\u3000",
        "\ufeff",
        "\ufffd",
        "▁",
        "##",
    ],
    *["👩\u200d👩\u200d👧", "🇺🇦", "👍🏽", "❤\ufe0f", "İ", "ﬁ", "e\u0301\u0323", "ΟΔΟΣ", "수\u11a7"],
    *["<s>", "</s>", "<mask>", "[MASK]", "<|endoftext|>", "<|im_end|>", "ingot", "Forge"],
]


def seeded_strings(count):
    chance = random.Random(0)

    def part():
        kind = chance.randrange(7)
        if kind == 0:
            return " " * chance.choice([1, 1, 2, 3, 4, 9, 33])
        if kind == 1:
            return str(chance.randrange(10 ** chance.randint(1, 12)))
        if kind == 2:
            return chance.choice(FRAGMENTS)
        if kind in (3, 4):
            low, high = chance.choice(RANGES)
            return "".join(chr(chance.randint(low, high)) for _ in range(chance.randint(1, 5)))
        return chance.choice(["", " "]) + chance.choice(WORDS)

    return ["".join(part() for _ in range(chance.randrange(12))) for _ in range(count)]


def trained(model, trainer, options, **stages):
    tokenizer = tokenizers.Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    texts = [" ".join(WORDS), *seeded_strings(60)]
    options = {"vocab_size": 1500, "special_tokens": SPECIAL, "show_progress": False} | options
    tokenizer.train_from_iterator(texts, trainer(**options))
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("[MASK]", rstrip=True)])
    tokenizer.add_tokens([AddedToken("ingot", single_word=True), AddedToken("Forge", normalized=True)])
    return tokenizer


def byte_level():
    alphabet = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    frame = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    return trained(
        models.BPE(),
        trainers.BpeTrainer,
        alphabet,
        pre_tokenizer=pre_tokenizers.ByteLevel(),
        decoder=decoders.ByteLevel(),
        post_processor=frame,
    )


def byte_level_with_a_pattern():
    pattern = Regex(
        r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    steps = [
        pre_tokenizers.Split(pattern, "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]
    return trained(
        models.BPE(ignore_merges=True),
        trainers.BpeTrainer,
        {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()},
        normalizer=normalizers.NFC(),
        pre_tokenizer=pre_tokenizers.Sequence(steps),
        decoder=decoders.ByteLevel(),
    )


def with_byte_fallback(**stages):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    frame = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    bytes_too = {
        "special_tokens": SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)],
        "max_token_length": 12,
    }
    model = models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    tokenizer = trained(
        model,
        trainers.BpeTrainer,
        bytes_too,
        decoder=decoders.Sequence(steps),
        post_processor=frame,
        **stages,
    )
    description = json.loads(tokenizer.to_str())
    description["added_tokens"] = [
        token for token in description["added_tokens"] if "0x" not in token["content"]
    ]
    return tokenizers.Tokenizer.from_str(json.dumps(description))


def sentence_piece():
    return with_byte_fallback(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    )


def sentence_piece_with_metaspace():
    return with_byte_fallback(pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="first", split=False))


def unigram():
    steps = [normalizers.Nmt(), normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]
    return trained(
        models.Unigram(),
        trainers.UnigramTrainer,
        {"unk_token": "<unk>"},
        normalizer=normalizers.Sequence(steps),
        pre_tokenizer=pre_tokenizers.Metaspace(),
        decoder=decoders.Metaspace(),
    )


def word_piece():
    return trained(
        models.WordPiece(unk_token="<unk>", max_input_chars_per_word=14),
        trainers.WordPieceTrainer,
        {},
        normalizer=normalizers.BertNormalizer(),
        pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
        decoder=decoders.WordPiece(),
        post_processor=processors.BertProcessing(("</s>", 2), ("<s>", 1)),
    )


def with_word_endings():
    steps = [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Strip()]
    return trained(
        models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"),
        trainers.BpeTrainer,
        {"end_of_word_suffix": "</w>"},
        normalizer=normalizers.Sequence(steps),
        pre_tokenizer=pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.Digits()]),
        decoder=decoders.BPEDecoder(),
    )


def word_level():
    steps = [
        pre_tokenizers.CharDelimiterSplit(" "),
        pre_tokenizers.Punctuation("contiguous"),
        pre_tokenizers.Split("e", "merged_with_previous"),
        pre_tokenizers.Split(Regex("[aeiou]"), "merged_with_next", invert=True),
    ]
    return trained(
        models.WordLevel(unk_token="<unk>"),
        trainers.WordLevelTrainer,
        {},
        pre_tokenizer=pre_tokenizers.Sequence(steps),
    )


KINDS = [
    byte_level,
    byte_level_with_a_pattern,
    sentence_piece,
    sentence_piece_with_metaspace,
    unigram,
    word_piece,
    with_word_endings,
    word_level,
]


def assert_agrees(reference, folder, count):
    reference.no_padding()
    reference.no_truncation()
    reference.save(str(folder / "tokenizer.json"))
    tokenizer, wrong = ingot.Tokenizer(folder / "tokenizer.json"), []
    for index, text in enumerate(seeded_strings(count)):
        is_framed, skips = index % 2 == 0, index % 3 == 0
        ids = reference.encode(text, add_special_tokens=is_framed).ids
        if tokenizer.encode(text, add_special_tokens=is_framed) != ids:
            wrong.append(("encode", text))
        elif tokenizer.decode(ids, skip_special_tokens=skips) != reference.decode(
            ids, skip_special_tokens=skips
        ):
            wrong.append(("decode", text))
    assert not wrong, f"{len(wrong)} differ: {sorted(wrong, key=lambda case: len(case[1]))[:8]!a}"


@pytest.mark.parametrize("count", [4000, pytest.param(100_000, marks=pytest.mark.large(listed=False))])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind(kind, count, tmp_path):
    assert_agrees(kind(), tmp_path, count)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("google-t5/t5-small", 4000),  # no trainer makes a precompiled character map
        *(
            pytest.param(name, 100_000, marks=pytest.mark.large(listed=False))
            for name in (
                "HuggingFaceTB/SmolLM2-135M-Instruct",
                "openai-community/gpt2",
                "FacebookAI/roberta-base",
                "FacebookAI/xlm-roberta-base",
                "google-t5/t5-small",
                "google-bert/bert-base-uncased",
                "google-bert/bert-base-multilingual-cased",
            )
        ),
    ],
)
def test_a_pretrained_tokenizer(name, count, tmp_path):
    from huggingface_hub import hf_hub_download

    path = download(hf_hub_download, name, "tokenizer.json")
    reference = tokenizers.Tokenizer.from_file(path)
    assert_agrees(reference, tmp_path, count)
    text = " ".join(seeded_strings(20))
    assert ingot.Tokenizer(path).encode(text) == reference.encode(text, add_special_tokens=False).ids


def test_bytes_that_make_no_character_decode_as_python_does(tmp_path):
    reference, chance = byte_level(), random.Random(1)
    reference.save(str(tmp_path / "tokenizer.json"))
    tokenizer = ingot.Tokenizer(tmp_path / "tokenizer.json")
    for _ in range(3000):
        ids = [chance.randrange(3, 259) for _ in range(6)]
        assert tokenizer.decode(ids) == reference.decode(ids)


def test_a_file_with_a_byte_order_mark_and_windows_lines(tmp_path):
    reference = word_piece()
    (tmp_path / "tokenizer.json").write_text(
        reference.to_str(pretty=True), encoding="utf-8-sig", newline="\r\n"
    )
    assert (
        ingot.Tokenizer(tmp_path / "tokenizer.json").encode("the Work")
        == reference.encode("the Work").ids[1:-1]
    )
