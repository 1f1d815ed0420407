"""From a run's settings to its objects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import nn

from renobench.data.source import Layout, Source
from renobench.measures.wrapper import wrap
from renobench.models.layers import hidden_channels
from renobench.runs.job import Settings
from renobench.support.errors import UserError
from renobench.support.limits import require_grid_room, require_memory
from renobench.support.options import Option
from renobench.support.schema import fill, require_spatial_dim
from renobench.training.losses import Norm
from renobench.training.normalised import Normalised
from renobench.training.optimizers import Optimizer
from renobench.training.schedules import Schedule
from renobench.training.settings import Cure, Trainer

_BYTES_PER_WEIGHT = 20  # itself, its gradient, Adam's two moments, and a checkpoint's copy


@dataclass(frozen=True)
class Recipe:
    settings: Settings

    @cached_property
    def source(self) -> Source:
        return Option.parse("data", self.settings["data"]).build(Source)

    @cached_property
    def trainer(self) -> Trainer:
        return fill(
            Trainer, {k: v for k, v in self.settings["trainer"].items() if k != "name"}, "trainer"
        )

    @cached_property
    def cure(self) -> Cure:
        return fill(Cure, {k: v for k, v in self.settings["cure"].items() if k != "name"}, "cure")

    @cached_property
    def loss(self) -> Norm:
        return Option.parse(
            "loss", {k: v for k, v in self.settings["loss"].items() if k != "_target_"}
        ).build(Norm)

    @cached_property
    def schedule(self) -> Schedule:
        return Option.parse("scheduler", self.settings["scheduler"]).build(Schedule)

    def model(self, layout: Layout) -> nn.Module:
        """An untrained model from raw input to raw output."""
        network = Option.parse("model", self.settings["model"]).build(nn.Module, **layout.offers())
        model = Normalised(network, layout.frame, layout.in_channels, layout.out_channels)
        return wrap(model, layout.frame) if self.cure.wrap else model

    def optimizer(self, model: nn.Module) -> Any:
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        if not weights:
            raise UserError("The model has no weights to train. `renobench audit` needs none.")
        return Option.parse("optimizer", self.settings["optimizer"]).build(
            Optimizer, params=weights
        )

    def check(self) -> Layout:
        """Refuse, before any work is done, settings that are wrong or cannot fit in memory."""
        _ = self.trainer, self.loss, self.schedule
        layout = self.source.layout()
        require_grid_room(layout.frame.shape, 1, "Lower data.resolution.")
        kind = Option.parse("model", self.settings["model"]).resolve(nn.Module)
        if self.settings["model"].get("dim") is None:
            require_spatial_dim(kind, "Rename it, or give it a value in the model's YAML file.")
        is_ours = kind.__module__.startswith("renobench.")
        with torch.device("meta" if is_ours else "cpu"):  # Ours can be sized without memory.
            model = self.model(layout)
        if any(map(nn.parameter.is_lazy, model.parameters())):
            raise UserError("The model has lazy layers. Size them from in_channels instead.")
        size = _BYTES_PER_WEIGHT * sum(weight.numel() for weight in model.parameters())
        require_memory(size, "The model", "Lower model.width, model.depth or model.max_wavenumber.")
        scale = max([1, *self.cure.scales, 2 * bool(self.cure.penalty)])
        require_grid_room(
            [round(n * scale) for n in layout.frame.shape],
            2 * sum(hidden_channels(model)),
            "Lower data.resolution, model.width or model.depth.",
        )
        self.optimizer(nn.Linear(1, 1))
        return layout
