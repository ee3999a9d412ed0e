"""The large networks in PyTorch, with its fused attention and optimizer, and channels last."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from races import large_jobs as jobs
from races.with_torch import Apply


class Sum(nn.Module):
    def __init__(self, body: list[nn.Module], shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), shortcut or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.body(x)


def unit(
    inputs: int, outputs: int, size: int, stride: int = 1, limit: float | None = 0, groups: int = 1
) -> nn.Module:
    """`limit` is the ReLU's: 0 for an unlimited one, and None for none."""
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    activation = nn.Identity if limit is None else nn.ReLU6 if limit else nn.ReLU
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation(inplace=True))


def pooled(width: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


def resnet(stages: list[jobs.Stage], classes: int) -> list[nn.Module]:
    modules: list[nn.Module] = []
    inputs = 64
    for stage in stages:
        width, outputs = stage.width, stage.width * stage.expansion
        for stride in stage.strides:
            if stage.expansion == 1:
                body = [unit(inputs, width, 3, stride), unit(width, width, 3, limit=None)]
            else:
                body = [
                    unit(inputs, width, 1),
                    unit(width, width, 3, stride),
                    unit(width, outputs, 1, limit=None),
                ]
            shortcut = None if inputs == outputs else unit(inputs, outputs, 1, stride, None)
            modules += [Sum(body, shortcut), nn.ReLU(inplace=True)]
            inputs = outputs
    return modules + pooled(inputs, classes)


def resnet18(classes: int) -> list[nn.Module]:
    return [unit(3, 64, 3), *resnet(jobs.RESNET_18, classes)]


def resnet50(classes: int) -> list[nn.Module]:
    return [unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), *resnet(jobs.RESNET_50, classes)]


def mobilenet(classes: int) -> list[nn.Module]:
    modules, inputs = [unit(3, 32, 3, 2, 6)], 32
    for stage in jobs.MOBILENET_V2:
        for stride in stage.strides:
            inner = inputs * stage.expansion
            body = [] if stage.expansion == 1 else [unit(inputs, inner, 1, 1, 6)]
            body += [unit(inner, inner, 3, stride, 6, inner), unit(inner, stage.width, 1, 1, None)]
            modules += [Sum(body)] if (inputs, stride) == (stage.width, 1) else body
            inputs = stage.width
    return [*modules, unit(inputs, 1280, 1, 1, 6), *pooled(1280, classes)]


class Transformer(nn.Module):
    def __init__(self, tokens: int, width: int, is_causal: bool) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(tokens, width) * 0.02)
        self.is_causal = is_causal
        self.blocks = nn.Sequential()
        for _ in range(jobs.TRANSFORMER_BLOCKS):
            for inner, outer, between in [(3, 1, Apply(self.attend)), (4, 4, nn.GELU())]:
                first, second = nn.Linear(width, inner * width), nn.Linear(outer * width, width)
                self.blocks.append(Sum([nn.LayerNorm(width), first, between, second]))
        self.blocks.append(nn.LayerNorm(width))

    def attend(self, projected: torch.Tensor) -> torch.Tensor:
        parts = (
            x.unflatten(2, (-1, jobs.HEAD_SIZE)).transpose(1, 2) for x in projected.chunk(3, 2)
        )
        attended = functional.scaled_dot_product_attention(*parts, is_causal=self.is_causal)
        return attended.transpose(1, 2).flatten(2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.blocks(x + self.positions)


def vit(classes: int) -> list[nn.Module]:
    patches = nn.Conv2d(3, 384, 16, 16), Apply(lambda x: x.permute(0, 2, 3, 1).flatten(1, 2))
    return [
        *patches,
        Transformer(196, 384, False),
        Apply(lambda x: x.mean(1)),
        nn.Linear(384, classes),
    ]


def gpt2(classes: int) -> list[nn.Module]:
    embedding = nn.Embedding(classes, 768)
    nn.init.normal_(embedding.weight, std=0.02)
    return [
        embedding,
        Transformer(1024, 768, True),
        Apply(lambda x: functional.linear(x, embedding.weight)),
    ]


def char_lstm(classes: int) -> list[nn.Module]:
    lstm = nn.LSTM(128, 512, num_layers=2, batch_first=True)
    return [
        nn.Embedding(classes, 128),
        lstm,
        Apply(lambda results: results[0]),
        nn.Linear(512, classes),
    ]


def trainer(name: str, batch: int, policy: str, compiles: bool) -> Callable[[int], float]:
    job, device = jobs.JOBS[name], "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.set_flush_denormal(device == "cpu")
    x, y = (torch.as_tensor(array, device=device) for array in job.data(batch))
    model = nn.Sequential(*globals()[name](job.classes)).to(
        device, memory_format=torch.channels_last
    )
    optimizer = torch.optim.AdamW(model.parameters(), jobs.RATE, fused=True)

    def batch_loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=policy != "float32"):
            logits = model(inputs if job.reads_tokens else inputs.permute(0, 3, 1, 2))
            return functional.cross_entropy(logits.view(-1, job.classes), targets.long().ravel())

    if compiles:
        batch_loss = torch.compile(batch_loss, mode="reduce-overhead" if device == "cuda" else None)

    def train(epochs: int) -> float:
        losses = torch.empty(jobs.STEPS, device=device)
        for _ in range(epochs):
            for step, rows in enumerate(torch.randperm(len(x), device=device).split(batch)):
                loss = batch_loss(x[rows], y[rows])
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                losses[step] = loss.detach()
        return losses.mean().item()

    return train
