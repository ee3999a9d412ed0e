"""The networks in PyTorch, at its best: data on the device, channels last, fused optimizers."""

import math
from collections.abc import Callable

import torch
from torch import nn

from races.jobs import CLASSES, DENSE, VOCABULARY, Job

Step = Callable[[torch.Tensor], torch.Tensor]


def dense(width: int, widths: list[int], dropout: float) -> list[nn.Module]:
    modules: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in zip([width, *widths], widths, strict=False):
        modules += [nn.Linear(inputs, outputs), nn.ReLU()]
    return modules + [nn.Dropout(dropout)] * bool(dropout)


def lenet() -> list[nn.Module]:
    convolutions = nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)
    return [*convolutions, *dense(800, [500], 0)]


def cifar10_quick() -> list[nn.Module]:
    modules = [nn.Conv2d(3, 32, 5, padding=2), nn.MaxPool2d(3, 2, ceil_mode=True), nn.ReLU()]
    for filters in (32, 64):
        modules += [
            nn.Conv2d(32, filters, 5, padding=2),
            nn.ReLU(),
            nn.AvgPool2d(3, 2, ceil_mode=True),
        ]
    return [*modules, nn.Flatten(), nn.Linear(1024, 64)]


def normed(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = normed(inputs, outputs, 3, stride), normed(outputs, outputs, 3, 1)
        self.skip = normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu()) + self.skip(x)).relu()


class Apply(nn.Module):
    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.forward = function


def resnet8() -> list[nn.Module]:
    blocks = Block(16, 16, 1), Block(16, 32, 2), Block(32, 64, 2)
    return [normed(3, 16, 3, 1), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()]


def lstm() -> list[nn.Module]:
    last_state = Apply(lambda results: results[1][0][0])
    return [nn.Embedding(VOCABULARY, 64), nn.LSTM(64, 128, batch_first=True), last_state]


def transformer() -> list[nn.Module]:
    blocks = [nn.TransformerEncoderLayer(128, 4, 256, 0.0, batch_first=True) for _ in range(2)]
    return [nn.Embedding(VOCABULARY, 128), *blocks, Apply(lambda x: x.mean(1))]


class Graphed:
    """A step, replayed as one graph."""

    def __init__(self, step: Step, rows: torch.Tensor) -> None:
        if not rows.is_cuda:
            raise SystemExit("torch-graph needs a GPU")
        self.step, self.rows = step, rows  # the step owns the memory that the graph uses
        stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):  # to choose algorithms, and make the optimizer's state
                step(rows)
        with torch.cuda.graph(self.graph, stream=stream):
            self.loss = step(rows)

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        self.rows.copy_(rows)
        self.graph.replay()
        return self.loss


def trainer(name: str, job: Job, mode: str) -> Callable[[], float]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # float32, like the others
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_flush_denormal(device == "cpu")
    x, y = (torch.as_tensor(array, device=device) for array in job.data())
    y = y if job.regresses else y.long()
    modules = dense(math.prod(job.sample), *DENSE[name]) if name in DENSE else globals()[name]()
    if len(job.sample) == 3:
        modules.insert(0, Apply(lambda images: images.permute(0, 3, 1, 2)))
    model = nn.Sequential(*modules, nn.LazyLinear(CLASSES)).to(device)
    model(x[:2])
    model.to(memory_format=torch.channels_last)
    if job.optimizer == "adam":
        optimizer = torch.optim.Adam(
            model.parameters(), job.rate, fused=True, capturable=mode == "graph"
        )
    else:
        momentum = 0.9 * (job.optimizer == "momentum")
        optimizer = torch.optim.SGD(model.parameters(), job.rate, momentum, fused=True)
    measure = nn.functional.mse_loss if job.regresses else nn.functional.cross_entropy

    def batch_loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return measure(model(inputs), targets)

    if mode == "compile":
        batch_loss = torch.compile(batch_loss, mode="reduce-overhead" if device == "cuda" else None)

    def train_on(rows: torch.Tensor) -> torch.Tensor:
        loss = batch_loss(x.index_select(0, rows), y.index_select(0, rows))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    if mode == "graph":
        train_on = Graphed(train_on, torch.arange(job.batch, device=device))

    def one_pass() -> float:
        losses = torch.empty(job.steps, device=device)
        for step, rows in enumerate(torch.randperm(len(x), device=device).view(job.steps, -1)):
            losses[step] = train_on(rows)
        return losses.mean().item()

    return one_pass
