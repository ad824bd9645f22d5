"""Write reference.json: what timm and transformers compute from the pretrained weights.

Run from the repository's root, with torch, torchvision, timm and transformers installed:

    python tests/deep/images/make_reference.py
"""

import json
from pathlib import Path

import numpy as np

MODELS = {"timm/resnet18.a1_in1k": 18, "timm/resnet50.a1_in1k": 50, "microsoft/resnet-50": 50}
SIZES = [(224, 224), (45, 67)]
REFERENCE = Path(__file__).with_name("reference.json")


def pictures(n, height, width):
    """Coloured ripples in whole-number arithmetic, which every machine rounds alike."""
    row, y, x, channel = np.ogrid[1 : n + 1, :height, :width, 1:4]
    wave = (row * x * x // 40 + channel * y * y // 55 + x * y // (9 + row) + 60 * channel) % 510
    return np.abs(wave - 255).astype(np.uint8)


def largest(values, count=12):
    """The mean of a vector, and its largest entries by position."""
    positions = np.argsort(-np.abs(values))[:count]
    found = [float(f"{value:.8g}") for value in values[positions]]
    return {"mean": float(values.mean()), "positions": positions.tolist(), "values": found}


def main():
    import timm
    import torch
    import transformers

    def prepared(images, mean, std):
        return ((torch.tensor(images) / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(
            0, 3, 1, 2
        )

    versions = {module.__name__: module.__version__ for module in (torch, timm, transformers)}
    result = {"versions": versions, "features": {}}
    for name in MODELS:
        if name.startswith("timm"):
            model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
            scaling = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        else:
            model = transformers.ResNetModel.from_pretrained(name).eval()
            processor = transformers.AutoImageProcessor.from_pretrained(name)
            scaling = processor.image_mean, processor.image_std
        for size in SIZES:
            with torch.no_grad():
                output = model(prepared(pictures(1, *size), *scaling))
            features = getattr(output, "pooler_output", output).numpy().ravel()
            result["features"][f"{name} {size[0]}"] = largest(features)

    # One step in training mode: the batch's own moments, and the gradient through every layer.
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
    scaling = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    features = model.double().train()(prepared(pictures(4, *SIZES[1]), *scaling).double())
    features.square().mean().backward()
    result["training"] = {
        "features": largest(features.detach().numpy().ravel()),
        "stem_gradient": largest(model.conv1.weight.grad.permute(2, 3, 1, 0).numpy().ravel()),
    }
    lines = [f"{json.dumps(part)}: {json.dumps(value)}" for part, value in result.items()]
    REFERENCE.write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
