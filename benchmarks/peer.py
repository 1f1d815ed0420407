"""neuraloperator: our FNO in its terms, and the least script that trains one.

python -m benchmarks.peer TRAIN TEST… takes .pt files of x and y.
"""

import argparse

import torch
from neuralop.models import FNO
from torch import Tensor, nn


def twin(dim: int, width: int, depth: int, wavenumber: int) -> nn.Module:
    """The same architecture as `renobench.models.FNO`, with as many parameters."""
    return FNO(
        (2 * wavenumber + 1,) * dim,
        in_channels=1,
        out_channels=1,
        hidden_channels=width,
        n_layers=depth,
        lifting_channel_ratio=0,
        use_channel_mlp=False,
        positional_embedding=None,
    )


def relative_error(output: Tensor, target: Tensor) -> Tensor:
    return ((output - target).flatten(1).norm(dim=1) / target.flatten(1).norm(dim=1)).mean()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="*")
    parser.add_argument("--twin", type=int, nargs=3, help="width, depth and largest wavenumber")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--batch", type=int)
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    (x, y), *tests = (
        [pair[key].to(device, torch.float32).view(-1, 1, *pair[key].shape[-2:]) for key in "xy"]
        for pair in map(torch.load, arguments.files)
    )
    torch.manual_seed(0)
    model = twin(2, *arguments.twin) if arguments.twin else FNO((12, 12), 1, 1, 32)
    optimizer = torch.optim.Adam(model.to(device).parameters(), 8e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.epochs)
    mean, deviation = y.mean(), y.std()
    for _ in range(arguments.epochs):
        for batch in torch.randperm(len(x), device=device).split(arguments.batch):
            optimizer.zero_grad()
            relative_error(model(x[batch]) * deviation + mean, y[batch]).backward()
            optimizer.step()
        schedule.step()
    with torch.no_grad():
        print(*(f"{relative_error(model(x) * deviation + mean, y):.2%}" for x, y in tests))


if __name__ == "__main__":
    main()
