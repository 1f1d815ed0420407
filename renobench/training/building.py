"""From a recipe to its model and optimizer."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from renobench.data.source import Layout
from renobench.measures.wrapper import wrap
from renobench.models.layers import hidden_channels
from renobench.runs.settings import Recipe
from renobench.runs.state import load_state, model_state, serialised
from renobench.support.errors import UserError, one_line
from renobench.support.limits import require_grid_room, require_memory
from renobench.support.schema import require_spatial_dim
from renobench.training.losses import Norm
from renobench.training.normalised import Normalised
from renobench.training.schedules import Schedule

_BYTES_PER_WEIGHT = 20  # itself, its gradient, Adam's two moments, and a checkpoint's copy


def build_model(recipe: Recipe, layout: Layout, network: nn.Module | None = None) -> nn.Module:
    """An untrained model from raw input to raw output, around the recipe's or a given `network`."""
    if network is None:
        if recipe.model.classes:
            raise UserError(
                f"This run's {recipe.model.name} was made in Python, so only you can make it "
                "again. Pass one, as in renobench.Run(folder, model) or load_model(folder, model)."
            )
        network = recipe.model.build(nn.Module, **layout.offers())
    model = Normalised(network, layout.frame, layout.in_channels, layout.out_channels)
    return wrap(model, layout.frame) if recipe.cure.wrap else model


def copied(network: nn.Module | None) -> nn.Module | None:
    """A copy of a user's module, which is theirs to keep as it is."""
    try:
        return copy.deepcopy(network)
    except (RuntimeError, TypeError) as error:
        cause = one_line(error)
        raise UserError(f"The model cannot be copied ({cause}). Give its class instead.") from error


def build_optimizer(recipe: Recipe, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    """The recipe's optimizer, on those of the `parameters` that need a gradient."""
    weights = [weight for weight in parameters if weight.requires_grad]
    if not weights:
        raise UserError("The model has no weights to train. `renobench audit` needs none.")
    if recipe.optimizer.arguments.get("lr") == 0:
        raise UserError("optimizer.lr=0 is not valid: it should be greater than 0.")
    # The fused kernel ignores strides, and so would miss the entries of a view such as w.real.
    can_fuse = all(weight.is_contiguous() and not weight.is_complex() for weight in weights)
    offers = {"fused": True} if can_fuse and recipe.optimizer.base in ("adam", "adamw") else {}
    return recipe.optimizer.build(torch.optim.Optimizer, params=weights, **offers)


def check_recipe(recipe: Recipe, layout: Layout, network: nn.Module | None = None) -> None:
    """Refuse, before any work is done, a recipe that is wrong or cannot fit in memory."""
    recipe.loss.build(Norm)
    recipe.scheduler.build(Schedule)
    require_grid_room(layout.frame.shape, 1, "Lower data.resolution.")
    if network is None and recipe.model.arguments.get("dim") is None:
        remedy = "Rename it, or give it a value in the model's YAML file."
        require_spatial_dim(recipe.model.resolve(nn.Module), remedy)
    is_ours = network is None and recipe.model.base is not None
    with torch.device("meta" if is_ours else "cpu"):  # Ours can be sized without memory.
        model = build_model(recipe, layout, network)
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise UserError("The model has lazy layers. Size them from in_channels instead.")
    size = _BYTES_PER_WEIGHT * sum(weight.numel() for weight in model.parameters())
    require_memory(size, "The model", "Lower model.width, model.depth or model.max_wavenumber.")
    scale = max([2 if recipe.cure.penalty else 1, *recipe.cure.scales])
    require_grid_room(
        [round(n * scale) for n in layout.frame.shape],
        2 * sum(hidden_channels(model)),
        "Lower data.resolution, model.width or model.depth.",
    )
    build_optimizer(
        recipe, nn.Linear(1, 1, bias=False).parameters() if is_ours else model.parameters()
    )
    if not is_ours:
        serialised(state := model_state(model))
        load_state(model, state, "The entries of its own state_dict()")
