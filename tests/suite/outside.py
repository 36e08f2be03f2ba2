"""Export published architectures that are not in the speed suite, to see what tuning carries over.

    outside.py OUT_DIR [NAME ...]

Weights are seeded and random, as in the suite.
"""

from pathlib import Path

import torch
import torchvision
import transformers

from suite.export import Exporter, main, randomize, vision


class Field(torch.nn.Module):
    """One of the named results of a model."""

    def __init__(self, model: torch.nn.Module, name: str) -> None:
        super().__init__()
        self.model, self.name = model, name

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[self.name]


def segmenter() -> torch.nn.Module:
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return Field(model, "out")


def whisper_encoder(path: Path) -> None:
    """The sizes of whisper-tiny, on its 30 seconds of sound."""
    config = transformers.WhisperConfig(attn_implementation="eager")
    encoder = transformers.WhisperModel(config).encoder
    torch.onnx.export(
        Field(randomize(encoder), "last_hidden_state").eval(),
        (torch.randn(1, config.num_mel_bins, 3000),),
        path,
        input_names=["input"],
        output_names=["output"],
        opset_version=18,
        dynamo=True,
    )


OUTSIDE: dict[str, Exporter] = {
    "densenet121": vision(torchvision.models.densenet121),
    "convnext_tiny": vision(torchvision.models.convnext_tiny),
    "shufflenet_v2": vision(torchvision.models.shufflenet_v2_x1_0),
    "swin_t": vision(torchvision.models.swin_t),
    "lraspp": vision(segmenter, size=512),
    "whisper_encoder": whisper_encoder,
}

if __name__ == "__main__":
    main(OUTSIDE)
