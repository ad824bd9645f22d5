"""The peers of neural_gpu.py and neural_steps.py, in PyTorch alone, without torchvision."""

import torch
from torch import nn


def convolution(inputs, outputs, size, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, width, stride, bottleneck):
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            steps = [(inputs, width, 1), (width, width, 3, stride), (width, self.outputs, 1)]
        else:
            steps = [(inputs, width, 3, stride), (width, width, 3)]
        self.steps = nn.ModuleList(convolution(*step) for step in steps)
        same = inputs == self.outputs
        self.shortcut = nn.Identity() if same else convolution(inputs, self.outputs, 1, stride)

    def forward(self, x):
        y = x
        for step in self.steps[:-1]:
            y = step(y).relu_()
        return self.steps[-1](y).add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    """Takes uint8 images with their channels last."""

    def __init__(self, depth):
        super().__init__()
        layers, inputs = [convolution(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
        for stage, n_blocks in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
            for block in range(n_blocks):
                layers.append(
                    Block(inputs, 64 << stage, 2 if stage and not block else 1, depth == 50)
                )
                inputs = layers[-1].outputs
        self.trunk, self.head = nn.Sequential(*layers), nn.Linear(inputs, 1)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]))
        self.register_buffer("spread", torch.tensor([0.229, 0.224, 0.225]))

    def in_our_order(self):
        """Views of the weights that train, in the order and the shapes of ritstats' network."""
        pairs = [self.trunk[0]]
        for block in self.trunk[3:]:
            pairs += [block.shortcut] * isinstance(block.shortcut, nn.Sequential) + [*block.steps]
        parts = [(layer.weight.permute(2, 3, 1, 0), *norm.parameters()) for layer, norm in pairs]
        return [*(each for part in parts for each in part), *self.head.parameters()]

    def forward(self, images):
        x = ((images / 255 - self.mean) / self.spread).permute(0, 3, 1, 2)
        return self.head(self.trunk(x).mean((2, 3)))[:, 0].float()


class PairLSTM(nn.Module):
    """Takes word numbers of shape (rows, 2, tokens). The word vectors do not train."""

    def __init__(self, vectors, hidden):
        super().__init__()
        self.words = nn.Embedding.from_pretrained(vectors)
        self.lstm = nn.LSTM(vectors.shape[1], hidden, 2, bidirectional=True)
        self.head = nn.Linear(8 * hidden, 1)
        for name, bias in self.lstm.named_parameters():
            if name.startswith("bias_hh"):  # one bias is enough, and ritstats has only one
                nn.init.zeros_(bias).requires_grad_(False)

    def in_our_order(self):
        """As for ``ResNet``, with each of ritstats' arrays split into its two directions."""
        kinds, sides = ("weight_ih", "weight_hh", "bias_ih"), ("", "_reverse")
        names = [f"{kind}_l{layer}{side}" for layer in (0, 1) for kind in kinds for side in sides]
        return [*(getattr(self.lstm, name).t() for name in names), *self.head.parameters()]

    def forward(self, pairs):
        pooled = self.lstm(self.words(pairs.flatten(0, 1).T))[0].amax(0)
        u, v = pooled.unflatten(0, (-1, 2)).unbind(1)
        return self.head(torch.cat([u, v, (u - v).abs(), u * v], 1))[:, 0].float()
