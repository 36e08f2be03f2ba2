"""Export the speed suite: published architectures through PyTorch's own ONNX exporters.

    export.py OUT_DIR [NAME ...]

Weights are seeded and random, so nothing is downloaded: they are good for speed and for comparing
outputs, not for accuracy.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
import transformers

Exporter = Callable[[Path], None]


def randomize(model: torch.nn.Module, image: torch.Tensor | None = None) -> torch.nn.Module:
    """Leave no bias at 0 and no scale at 1, so that dropping either changes the output."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1 or not parameter.any():
                parameter.add_(0.05 * torch.randn_like(parameter))
        if image is not None:
            # Without measured batch statistics, deep networks' activations vanish.
            for module in model.modules():
                if isinstance(module, torch.nn.BatchNorm2d):
                    module.momentum = None
            model.train()(torch.randn(8, *image.shape[1:]))
    return model.eval()


def vision(build: Callable[[], torch.nn.Module], size: int = 224, dynamo: bool = False) -> Exporter:
    def export(path: Path) -> None:
        image = torch.randn(1, 3, size, size)
        torch.onnx.export(
            randomize(build(), image),
            (image,),
            path,
            input_names=["input"],
            output_names=["output"],
            opset_version=18 if dynamo else 17,
            dynamo=dynamo,
        )

    return export


class Encoder(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def text(build: Callable[[], torch.nn.Module]) -> Exporter:
    """The sequence length stays symbolic, named `seq`; weights go to an external data file."""

    def export(path: Path) -> None:
        ids = torch.randint(0, 1000, (1, 128))
        seq = {1: torch.export.Dim("seq", max=512)}
        torch.onnx.export(
            Encoder(randomize(build())).eval(),
            (ids, torch.ones_like(ids)),
            path,
            input_names=["input_ids", "attention_mask"],
            output_names=["output"],
            dynamic_shapes=(seq, seq),
            opset_version=18,
            dynamo=True,
        )

    return export


SUITE: dict[str, Exporter] = {
    "resnet18": vision(torchvision.models.resnet18),
    "resnet50": vision(torchvision.models.resnet50),
    "mobilenetv2": vision(torchvision.models.mobilenet_v2),
    "efficientnet_b0": vision(torchvision.models.efficientnet_b0),
    "vit_small": vision(
        lambda: torchvision.models.VisionTransformer(224, 16, 12, 6, 384, 1536), dynamo=True
    ),
    "minilm": text(
        lambda: transformers.BertModel(
            transformers.BertConfig(
                hidden_size=384,
                num_hidden_layers=6,
                num_attention_heads=12,
                intermediate_size=1536,
                attn_implementation="eager",
            ),
            add_pooling_layer=False,
        )
    ),
    "distilgpt2": text(
        lambda: transformers.GPT2Model(
            transformers.GPT2Config(n_layer=6, use_cache=False, attn_implementation="eager")
        )
    ),
}


def main(suite: dict[str, Exporter]) -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or suite:
        torch.manual_seed(0)
        suite[name](out / f"{name}.onnx")


if __name__ == "__main__":
    main(SUITE)
