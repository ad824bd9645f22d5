"""The peers of neural_gpu.py, in PyTorch alone, so that the benchmark needs no torchvision."""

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

    def forward(self, images):
        x = (images.permute(0, 3, 1, 2).bfloat16() - 115) / 58
        return self.head(self.trunk(x).mean((2, 3)))[:, 0].float()


class PairLSTM(nn.Module):
    """Takes word numbers of shape (rows, 2, tokens). The word vectors do not train."""

    def __init__(self, vectors, hidden):
        super().__init__()
        self.words = nn.Embedding.from_pretrained(vectors)
        self.lstm = nn.LSTM(vectors.shape[1], hidden, 2, bidirectional=True)
        self.head = nn.Linear(8 * hidden, 1)

    def forward(self, pairs):
        pooled = self.lstm(self.words(pairs.flatten(0, 1).T))[0].amax(0)
        u, v = pooled.unflatten(0, (-1, 2)).unbind(1)
        return self.head(torch.cat([u, v, (u - v).abs(), u * v], 1))[:, 0].float()
