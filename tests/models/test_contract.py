"""What every model in conf/ must do."""

import pytest
import torch
from helpers import bandlimited, close, periodic, value_and_gradients
from torch import nn

from renobench import audit, models
from renobench.frames import Frame
from renobench.measures.evaluation import measure
from renobench.measures.results import verdict
from renobench.measures.samples import Split
from renobench.measures.wrapper import is_wrapped
from renobench.models.layers import Coordinates
from renobench.support.errors import UserError
from renobench.support.options import Option, option_names
from renobench.training.normalised import Normalised

NAMES = option_names("model")
EQUIVALENT = {"sno", "fno_alias_free", "bfno_alias_free", "cno", "deeponet"}


def built(name, frame, channels=(1, 1)):
    option = Option.of("model", name, width=4, depth=2)
    offers = {"dim": frame.dim, "in_channels": channels[0], "out_channels": channels[1]}
    model = option.build(nn.Module, frame=frame, **offers).double()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(9,), (8, 7), (5, 6, 5)])
def test_any_dimension_channels_and_grid(name, shape):
    frame = periodic(*shape)
    model = built(name, frame, (2, 3))
    x = torch.randn(3, 2, *shape, dtype=torch.float64)
    y = model(x)
    assert y.shape == (3, 3, *shape)
    assert y.is_contiguous()
    close(y, torch.cat([model(sample[None]) for sample in x]))  # Samples do not interact.
    y.square().sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    rows = measure(model, x, frame, [frame.resized([n + k for n in shape]) for k in (1, 6)])
    assert verdict(rows).equivalent is (name in EQUIVALENT)
    assert is_wrapped(model) is (name in ("cno", "deeponet"))


@pytest.mark.parametrize("name", NAMES)
def test_python_has_the_defaults_of_the_config(name):
    option = Option.of("model", name)
    states = option.resolve(nn.Module)().state_dict(), option.build(nn.Module).state_dict()
    in_python, in_config = ({key: value.shape for key, value in s.items()} for s in states)
    assert in_python == in_config


@pytest.mark.parametrize("name", NAMES)
def test_non_periodic_data(name):
    frame = Frame.of(["centres", "periodic"], [8, 6])
    if "alias_free" in name:
        with pytest.raises(UserError, match="needs periodic data"):
            built(name, frame)
        return
    x = torch.randn(2, 1, 8, 6, dtype=torch.float64)
    rows = measure(
        built(name, frame), x, frame, [frame.at(12), frame.at(17, ["nodes", "periodic"])]
    )
    assert verdict(rows).equivalent is (name in EQUIVALENT)


@pytest.mark.parametrize("name", ["fno", "bfno", "resfno", "cnn"])
def test_periodic_models_have_no_preferred_position(name):
    model, x = built(name, periodic(8, 7)), torch.randn(1, 1, 8, 7, dtype=torch.float64)
    close(model(x.roll((3, 2), (2, 3))), model(x).roll((3, 2), (2, 3)))


@pytest.mark.parametrize("name", ["fno_alias_free", "bfno_alias_free"])
def test_alias_free_models_are_equivalent_layer_by_layer(name):
    model = built(name, periodic(9, 9))
    for part in [*model.layers, model.projection]:  # each by itself, on grids that are not its own
        assert audit(part, bandlimited((10, 10), 4, channels=4), tolerance=1e-12).equivalent
    result = audit(model, bandlimited((9, 9), 4))
    assert {layer.status for layer in result.layers if layer.name != "coordinates"} == {"clean"}


@pytest.mark.parametrize("kind", [models.AliasFreeFNO, models.FNO])
def test_a_dealiased_square_commutes_with_every_shift(kind):
    frame = periodic(9, 9)
    model = kind(width=4, activation="square", frame=frame).double()
    [row] = measure(model, 3 * bandlimited((9, 9), 4), frame, [frame])
    assert row.shift_error < 1e-12 if kind is models.AliasFreeFNO else row.shift_error > 1e-4


def test_the_fine_grid_at_61_points_has_92():
    assert models.AliasFreeFNO().projection.fine.shape == (92, 92)


def test_the_wavenumber_is_capped_on_each_axis_of_the_training_frame():
    assert models.FNO(max_wavenumber=12, frame=periodic(16, 61)).max_wavenumber == [7, 12]


def test_the_fno_has_the_parameters_of_its_definition():
    w, spectral = 32, 2 * 9 * 17
    expected = 2 * w + 4 * ((spectral + 1) * w * w + w) + (2 * w * w + 2 * w) + (2 * w + 1)
    assert sum(p.numel() for p in models.FNO(width=w, max_wavenumber=8).parameters()) == expected


def test_normalisation_is_per_channel_and_survives_a_large_offset():
    scale, offset = torch.tensor([2.0, 0.0])[:, None], torch.tensor([1e5, 7.0])[:, None]
    x = offset + scale * torch.randn(4000, 2, 16)
    model = Normalised(nn.Identity(), periodic(16), 2, 2)
    model.fit(Split(x, 3 * x, periodic(16)))
    close(model.input_moments, [[1e5, 7], [2, 7]], 0.02)  # A constant is its own unit.
    close(model(x), 3 * x, 1e-6)


@pytest.mark.parametrize("kind", [models.FNO, models.ResFNO])
def test_a_deep_stack_starts_with_a_signal_of_usable_size(kind):
    model = kind(dim=1, depth=64, max_wavenumber=16, activation="relu")
    assert 1e-4 < model(bandlimited((64,), 4, batch=8, dtype=torch.float32)).std(0).mean() < 10


@pytest.mark.parametrize(
    "arguments",
    [{"max_wavenumber": (4, 4)}, {"width": 0}, {"frame": (9, 9)}, {"frame": periodic(9, 9, 9)}],
)
def test_wrong_arguments_are_named_in_python_too(arguments):
    with pytest.raises(UserError, match=next(iter(arguments))):
        models.BFNO(**arguments)


@pytest.mark.parametrize("name", NAMES)
def test_every_module_is_called(name):
    model, called = built(name, periodic(9, 9)), set()
    x = torch.randn(2, 1, 9, 9, dtype=torch.float64)
    expected = model(x)
    for module in model.modules():
        module.register_forward_hook(lambda module, *_: called.add(module))
    assert torch.equal(model(x), expected)
    uncalled = {type(module) for module in model.modules() if module not in called}
    assert uncalled <= {nn.Identity, Coordinates}  # the coarsest decoder; none on the band


@pytest.mark.parametrize(
    ("name", "kind"),
    [("fno", "centres"), *((name, "periodic") for name in ("bfno_alias_free", "sno", "cno"))],
)
def test_an_exported_model_takes_any_batch_size(name, kind):
    model, x = built(name, Frame.of(kind, (8, 7))).float(), torch.randn(5, 1, 8, 7)
    exported = torch.export.export(model, (x[:3],), dynamic_shapes=[{0: torch.export.Dim("n")}])
    close(exported.module()(x), model(x), 1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_compiled_model_has_the_same_value_and_gradient():
    model = built("bfno", periodic(8, 7)).float()
    x = torch.randn(2, 1, 8, 7, requires_grad=True)
    compiled = torch.compile(model, backend="aot_eager")
    results = (value_and_gradients(f, x, model.parameters()) for f in (compiled, model))
    for a, b in zip(*results, strict=True):
        close(a, b, 1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_trains_under_autocast(name):
    model, x = built(name, periodic(9, 9)).float(), torch.randn(2, 1, 9, 9)
    with torch.autocast("cpu", torch.bfloat16):
        y = model(x)
    y.sum().backward()
    assert (y - model(x)).norm() < 0.1 * y.norm()
