"""Writes down up to 30 seconds of speech with a Whisper model from the Hugging Face hub.

python examples/transcribe.py speech.wav
"""

import argparse
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import encoder_decoder
import ingot

SAMPLE_RATE = 16_000
CAPACITY = 448


def read_speech(path: Path) -> Any:
    with wave.open(str(path)) as file:
        if (file.getframerate(), file.getsampwidth(), file.getnchannels()) != (SAMPLE_RATE, 2, 1):
            raise SystemExit(
                f"{path} must be 16-bit mono at 16 kHz: ffmpeg -i {path} -ar 16000 -ac 1 new.wav"
            )
        if file.getnframes() > 30 * SAMPLE_RATE:
            raise SystemExit(f"{path} is longer than the 30 seconds that Whisper hears at once")
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / 2**15


class LogMel(torch.nn.Module):
    """What Whisper's feature extractor computes from 30 seconds of sound."""

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.hop = extractor.hop_length
        self.window = torch.nn.Buffer(torch.hann_window(extractor.n_fft))
        self.filters = torch.nn.Buffer(torch.tensor(extractor.mel_filters.T, dtype=torch.float32))

    def forward(self, speech: torch.Tensor) -> torch.Tensor:
        spectrum = torch.stft(speech, len(self.window), self.hop, window=self.window, return_complex=True)
        levels = (self.filters @ spectrum[:, :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8)[None] + 4) / 4


def features_of(speech: Any, extractor: Any, path: Path, device: str = "auto") -> Any:
    padded = np.pad(speech, (0, extractor.n_samples - len(speech)))
    if not path.exists():
        ingot.export(LogMel(extractor), torch.from_numpy(padded), path)
    return ingot.load(path, device)(padded)[0]


def transcribe(program: ingot.Program, features: Any, settings: Any, language: str) -> list[int]:
    """`settings` is the model's GenerationConfig, which names its special tokens."""
    forced = [
        settings.lang_to_id[f"<|{language}|>"],
        settings.task_to_id["transcribe"],
        settings.no_timestamps_token_id,
    ]
    limit, stop = CAPACITY - len(forced), [settings.eos_token_id]
    return list(encoder_decoder.generate(program, features, limit, stop, forced, settings.suppress_tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path, help="a .wav file")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a hub name or a folder")
    parser.add_argument("--language", default="en")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    speech = read_speech(options.speech)
    path = Path(f"{Path(options.model).name}.pte")
    if not path.exists():
        print(f"Exporting {path}, which later runs will reuse.", flush=True)
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(options.model, dtype=torch.float32)
        encoder_decoder.export(model, path, CAPACITY)

    processor = transformers.AutoProcessor.from_pretrained(options.model)
    features = features_of(speech, processor.feature_extractor, path.with_suffix(".mel.pte"), options.device)
    settings = transformers.GenerationConfig.from_pretrained(options.model)
    tokens = transcribe(ingot.load(path, options.device), features, settings, options.language)
    print(processor.decode(tokens, skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
