"""Audit a stored run or a user's module, and store the result."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from renobench.data.fields import gaussian_field
from renobench.data.source import Dataset, Layout, Source
from renobench.diagnostics.adapter import as_module
from renobench.diagnostics.audit import audit
from renobench.diagnostics.clouds import CloudAudit
from renobench.diagnostics.figures import draw_layers, draw_spectra
from renobench.diagnostics.findings import Audit
from renobench.diagnostics.loading import Loaded, load_module, load_weights
from renobench.diagnostics.steps import unless_it_fails
from renobench.diagnostics.tracing import left_alone
from renobench.frames import Frame
from renobench.measures.precision import placed
from renobench.runs.settings import AuditSettings, Evaluation, RunSettings
from renobench.support import storage
from renobench.support.errors import UserError
from renobench.support.limits import require_grid_room
from renobench.support.options import Option
from renobench.support.schema import Count, Dimension, Natural, checked

_ATTACHMENTS = ("audit.png", "spectra.png", "worst_case.npy")
_MAX_TRIED_CHANNELS = 32


class RandomInputs:
    """Gaussian random fields with the spectrum of `bandlimited`, on any grid, without targets."""

    def __init__(self, dim: Dimension, resolution: Count, seed: Natural) -> None:
        require_grid_room([resolution] * dim, 256, "Lower data.resolution.")
        if resolution < 3:
            raise UserError(f"data.resolution={resolution} holds only constants. Choose 3 or more.")
        self.frame, self.seed = Frame.of("periodic", [resolution] * dim), seed

    @classmethod
    def of(cls, data: Option) -> RandomInputs | None:
        """These, if `data` is the default data set with no more than its grid or seed changed."""
        default = Option.of("data", "bandlimited")
        given = {key: data.arguments.get(key) for key in ("dim", "resolution", "seed")}
        return cls(**checked(cls, given, "data")) if data == default.changed(**given) else None

    def draw(self, samples: int, channels: int) -> Tensor:
        streams = np.random.default_rng(self.seed).spawn(samples * channels)
        dim, bandlimit = self.frame.dim, self.frame.axes[0].bandlimit
        field = gaussian_field(
            streams, lambda k2: 1 / (k2 + 9), dim, bandlimit, torch.device("cpu")
        )
        return (
            self.frame.pseudo_inverse(field).float().reshape(samples, channels, *self.frame.shape)
        )


def audit_module(
    name: str,
    weights: Path | None,
    settings: RunSettings,
    options: AuditSettings,
    tolerance: float,
    device: torch.device,
) -> Audit | CloudAudit:
    """Audit a user's module on the call that comes with it, or else on inputs from the data."""
    run = partial(_audit, evaluation=settings.eval, tolerance=tolerance)
    if random := RandomInputs.of(settings.data):
        layout = Layout(random.frame, options.channels or 1, options.channels or 1)
    elif options.channels:
        raise UserError("audit.channels is for random inputs. Leave it out, or the data's keys.")
    else:
        layout = _layout(settings.data.build(Source), settings.paths.data, device)
    # Random inputs fit the model, so the model's own defaults for its channels stand.
    guesses = ["out_channels"] if options.channels else ["in_channels", "out_channels"]
    torch.manual_seed(settings.seed)
    loaded = load_module(name, options.args or {}, layout.offers(), guesses if random else ())
    if loaded.args is not None and not random:
        raise UserError(f"module={name} brings its own inputs. Leave out the data's keys.")
    module = as_module(loaded.model)
    if weights:
        # The weights of a function are those of the one module behind it.
        behind = [*module.children()] if module is not loaded.model else []
        load_weights(behind[0] if len(behind) == 1 else module, weights)
    module.to(device)
    if loaded.args is not None:
        call = pytree.tree_map_only(Tensor, lambda tensor: tensor.to(device), loaded[1:])
        return run(Loaded(loaded.model, *call), options)
    if random:
        channels = options.channels or _channels_taken(module, random, options.channels_last)
        inputs, frame = random.draw(options.samples, channels), random.frame
    else:
        samples, frame = settings.data.build(Source).inputs(settings.paths.data, device)
        inputs = samples[: options.samples]
    return run(Loaded(loaded.model, _arranged(inputs, options.channels_last)), options, frame)


def audit_run(
    model: nn.Module,
    dataset: Dataset,
    options: AuditSettings,
    evaluation: Evaluation,
    tolerance: float,
) -> Audit | CloudAudit:
    """Audit a run's model on its test inputs."""
    plain = asdict(AuditSettings(options.samples, False, options.worst_case))
    for key in (key for key, value in asdict(options).items() if value != plain[key]):
        raise UserError(f"audit.{key} is for a module=. A run knows how its model is called.")
    split = dataset.held_out
    loaded = Loaded(model, split.input[: options.samples])
    return _audit(loaded, options, split.frame, evaluation=evaluation, tolerance=tolerance)


def _audit(
    loaded: Loaded,
    options: AuditSettings,
    frame: Frame | None = None,
    *,
    evaluation: Evaluation,
    tolerance: float,
) -> Audit | CloudAudit:
    if evaluation.frame:
        raise UserError(
            "audit stays on the inputs' kind of frame. Use eval.frame with eval-resolution."
        )
    return audit(
        loaded.model,
        loaded.args,
        evaluation.sizes,
        kwargs=loaded.kwargs,
        tolerance=tolerance,
        frame=options.frame or (None if options.grid else frame),
        channels_last=options.channels_last,
        grid=options.grid,
        read=options.read,
        worst_case=options.worst_case,
        positions=options.positions,
        quadrature=options.quadrature,
        fixed=options.fixed,
    )


def _layout(source: Source, cache: Path, device: torch.device) -> Layout:
    """The data's layout. Where a file has no targets, they are taken to be like its inputs."""
    try:
        return source.layout()
    except UserError:
        inputs, frame = source.inputs(cache, device)
        return Layout(frame, inputs.shape[1], inputs.shape[1])


def _arranged(inputs: Tensor, channels_last: bool) -> Tensor:
    return inputs.movedim(1, -1).contiguous() if channels_last else inputs


def _channels_taken(model: nn.Module, random: RandomInputs, channels_last: bool) -> int:
    """A number of channels on which the model runs: its first layer's, or else the fewest."""
    names = "in_channels", "in_features"
    stated = (getattr(module, name, None) for module in model.modules() for name in names)
    first = next((count for count in stated if isinstance(count, int) and 0 < count < 1024), 1)
    with left_alone(model):
        for count in dict.fromkeys([first, *range(1, _MAX_TRIED_CHANNELS + 1)]):
            with unless_it_fails():
                model(placed(_arranged(random.draw(2, count), channels_last), model))
                return count
    return first  # The audit then says how the model fails.


def store_audit(result: Audit | CloudAudit, folder: Path) -> None:
    storage.require_own(folder, "audit.json", _ATTACHMENTS)
    for name in _ATTACHMENTS:  # An earlier audit's would pass for this one's.
        (folder / name).unlink(missing_ok=True)
    storage.write_json(storage.make_folder(folder) / "audit.json", result.to_dict())
    if isinstance(result, CloudAudit):
        if result.dependences:
            result.draw(folder / "audit.png")
        return
    if any(layer.local_error is not None for layer in result.layers):
        draw_layers(folder / "audit.png", result)
    if result.spectra:
        draw_spectra(folder / "spectra.png", result)
    if result.worst_case:
        with storage.atomic(folder / "worst_case.npy") as temporary, temporary.open("wb") as file:
            np.save(file, result.worst_case.input.numpy())
