"""Fetch trained models from Hugging Face, and prepare real inputs for them.

    export.py OUT_DIR VOICE_DIR [NAME ...]

Each model gets a folder with model.onnx, and one .npz file of inputs for each sample. The
photographs are scikit-image's, and VOICE_DIR holds recordings of speech as .wav files.
"""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import scipy.io.wavfile
import scipy.signal
import skimage.data
import timm
import torch
import transformers
from PIL import Image

Samples = Mapping[str, Mapping[str, Any]]

TEXTS = {
    "word": ["Porcelain"],
    "sentence": ["A kiln turns soft clay into stoneware at about 1,200 degrees Celsius."],
    "padded_batch": [
        "Where can I fire my pots?",
        "The glaze ran, crazed and finally welded the bowl to the shelf, so we started again.",
        "Cool slowly.",
    ],
}


def photographs() -> dict[str, Image.Image]:
    names = ("chelsea", "astronaut", "coffee")
    return {name: Image.fromarray(getattr(skimage.data, name)()) for name in names}


def read_voice(path: Path, rate: int) -> Any:
    recorded_rate, samples = scipy.io.wavfile.read(path)
    return scipy.signal.resample_poly(samples / 32768, rate, recorded_rate).astype(np.float32)


class Outputs(torch.nn.Module):
    """Picks tensors from the structure that a model of transformers returns."""

    def __init__(self, model: torch.nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(x)
        return tuple(result[name] for name in self.names)


def export(model: torch.nn.Module, path: Path, inputs: Mapping[str, torch.Tensor]) -> Samples:
    example = next(iter(inputs.values()))
    torch.onnx.export(model.eval(), (example,), path, input_names=["input"], dynamo=True)
    return {name: {"input": tensor.numpy()} for name, tensor in inputs.items()}


def minilm(file: str, path: Path, _voices: Path) -> Samples:
    repository = "Xenova/all-MiniLM-L6-v2"
    path.unlink(missing_ok=True)
    path.symlink_to(huggingface_hub.hf_hub_download(repository, file))
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenize = partial(tokenizer, padding=True, return_token_type_ids=True, return_tensors="np")
    return {name: dict(tokenize(texts)) for name, texts in TEXTS.items()}


def resnet18(path: Path, _voices: Path) -> Samples:
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return export(model, path, {name: prepare(it)[None] for name, it in photographs().items()})


def detr(path: Path, _voices: Path) -> Samples:
    repository = "facebook/detr-resnet-50"
    model = transformers.DetrForObjectDetection.from_pretrained(repository)
    processor = transformers.AutoImageProcessor.from_pretrained(repository)
    prepare = partial(processor, size={"height": 480, "width": 640}, return_tensors="pt")
    inputs = {name: prepare(it)["pixel_values"] for name, it in photographs().items()}
    return export(Outputs(model, "logits", "pred_boxes"), path, inputs)


def whisper_encoder(path: Path, voices: Path) -> Samples:
    repository = "openai/whisper-tiny"
    model = transformers.WhisperModel.from_pretrained(repository).encoder
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(repository)
    rate = extractor.sampling_rate
    recordings = [read_voice(file, rate) for file in sorted(voices.glob("*.wav"))]
    sounds = {"phrase": recordings[0], "all_phrases": np.concatenate(recordings)}
    prepare = partial(extractor, sampling_rate=rate, return_tensors="pt")
    inputs = {name: prepare(sound)["input_features"] for name, sound in sounds.items()}
    return export(Outputs(model, "last_hidden_state"), path, inputs)


MODELS: dict[str, Callable[[Path, Path], Samples]] = {
    "minilm": partial(minilm, "onnx/model.onnx"),
    "minilm_quantized": partial(minilm, "onnx/model_quantized.onnx"),
    "resnet18": resnet18,
    "whisper_encoder": whisper_encoder,
    "detr": detr,
}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for name in sys.argv[3:] or MODELS:
        folder = Path(sys.argv[1]) / name
        if any(folder.glob("*.npz")):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        for sample, inputs in MODELS[name](folder / "model.onnx", Path(sys.argv[2])).items():
            np.savez(folder / f"{sample}.npz", **inputs)


if __name__ == "__main__":
    main()
