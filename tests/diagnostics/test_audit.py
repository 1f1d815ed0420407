import copy
import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import bandlimited, periodic
from torch import nn
from torch.nn import functional

from renobench import audit, models, resample, wrap
from renobench.frames import Frame, Space
from renobench.frames.uneven import Uneven
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch
from renobench.models.layers import Dealiased
from renobench.support.errors import UserError
from renobench.testing import assert_representation_equivalent

WIDTH = 3


def inputs(n=15, dim=2, channels=WIDTH):
    return bandlimited((n,) * dim, 7, batch=3, channels=channels, dtype=torch.float32)


class Code(nn.Module):
    """A module whose name tells nothing of what it does."""

    def __init__(self, code, *parts):
        super().__init__()
        self.code, self.parts = code, nn.ModuleList(parts)

    def forward(self, *x):
        return self.code(*x, *self.parts)


def mix():
    return nn.Conv2d(WIDTH, WIDTH, 1)


def clean_block():
    spectral = models.SpectralConv(WIDTH, WIDTH, (3, 3))
    return Code(
        lambda x, k, w, s: s(k(x) + w(x)) + x, spectral, mix(), Dealiased(nn.GELU(), (7, 7))
    )


def shifted_twice(x):
    centred = torch.fft.fftshift(torch.fft.rfft2(x), dim=-2)
    return torch.fft.irfft2(torch.fft.fftshift(centred, dim=-2), x.shape[2:])


FAULTS = {
    "module": (nn.GELU, "pointwise"),
    "in place": (lambda: nn.ReLU(inplace=True), "pointwise"),
    "function after": (lambda: Code(lambda x, w: w(x).tanh(), mix()), "pointwise"),
    "function before": (lambda: Code(lambda x, w: w(functional.relu_(x)), mix()), "pointwise"),
    "product of two": (lambda: Code(lambda x, a, b: a(x) * b(x), mix(), mix()), "pointwise"),
    "circular": (lambda: nn.Conv2d(WIDTH, WIDTH, 3, padding=1, padding_mode="circular"), "stencil"),
    "zero padded": (lambda: nn.Conv2d(WIDTH, WIDTH, 5, padding=2), "stencil"),
    "roll": (lambda: Code(lambda x: x.roll(1, -1)), "stencil"),
    "padding": (
        lambda: Code(lambda x: functional.pad(x[..., 1:-1, 1:-1], (1, 1, 1, 1))),
        "padding",
    ),
    "scale": (lambda: Code(lambda x: x * 15 / x.shape[-1]), "scale"),
    "fft norm": (
        lambda: Code(lambda x: torch.fft.ifft2(torch.fft.fft2(x, norm="ortho")).real * 15),
        "scale",
    ),
    "parity": (lambda: Code(shifted_twice), "parity"),
    "position": (lambda: Code(lambda x: x + torch.linspace(0, 1, x.shape[-1])), "position"),
}


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named_and_explained(fault, depth):
    make, kind = FAULTS[fault]
    blocks = [clean_block(), clean_block()]
    blocks.insert(depth, nn.Sequential(mix(), make()))
    result = audit(nn.Sequential(*blocks), inputs())
    assert (result.equivalent, result.culprit) == (False, f"{depth}.1")
    [layer] = result.culprits
    [cause] = layer.causes
    assert cause.kind == kind
    assert cause.remedy in " ".join(result.conclusions())
    clean = [layer for layer in result.layers if layer.depth == 1 and layer.name != str(depth)]
    assert [layer.status for layer in clean] == ["clean", "clean"]
    assert [layer.accumulated_error > 1e-4 for layer in clean] == [depth == 0] * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(clean_block(), clean_block()),
        lambda: nn.Sequential(nn.InstanceNorm2d(WIDTH), nn.Dropout(), nn.BatchNorm2d(WIDTH)),
        lambda: Code(lambda x, gate: x * gate(x.mean((2, 3)))[..., None, None], nn.Linear(3, 3)),
        lambda: Code(
            lambda x, s: resample(s(resample(x, 2 * x.shape[-1]) ** 2), x.shape[-1]), nn.Identity()
        ),
        lambda: nn.Sequential(Code(lambda x: x * x.shape[-1]), Code(lambda x: x / x.shape[-1])),
        lambda: Code(lambda x: x + 1e6),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_equivalent_models_raise_no_alarm(make):
    result = audit(make(), inputs())
    assert (result.equivalent, result.culprit) == (True, None)
    assert not [layer for layer in result.layers if layer.status == "at fault"]


def test_local_and_accumulated_errors_are_their_closed_forms():
    x = torch.cos(2 * math.pi * 5 * torch.arange(15.0) / 15)[None, None]
    result = audit(nn.Sequential(Code(torch.square), Code(lambda v: v + 0.5)), x, [31])
    square, offset = result.layers[1:]
    assert (square.local_error, square.accumulated_error) == pytest.approx([3**-0.5] * 2, rel=1e-5)
    assert offset.local_error < 1e-6
    assert offset.accumulated_error == pytest.approx(1 / 3, rel=1e-5) == result.eps[31]
    assert np.flatnonzero(np.array(square.spectrum) > 1e-4).tolist() == [0, 10]


def test_each_call_of_a_module_is_a_layer():
    model = Code(lambda x, f: f(x) + f(0 * x + 1), nn.Tanh())
    calls = [(layer.call, layer.status) for layer in audit(model, inputs()).layers[1:]]
    assert calls == [(0, "at fault"), (1, "clean")]


def test_a_layer_with_several_inputs():
    model = Code(lambda x, w, f: f(x, w(x)), mix(), Code(torch.mul))
    assert audit(model, inputs()).culprit == "parts.1"


def test_layers_that_change_resolution():
    halve = Code(lambda x: resample(x, (x.shape[-1] + 1) // 2))
    model = Code(
        lambda x, down, w, pool: x + resample(w(down(x)) + pool(x), x.shape[-1]),
        *(Code(lambda x, h: h(resample(resample(x, 7), x.shape[-1])), halve), mix()),
        nn.AvgPool2d(2, ceil_mode=True),
    )
    result = audit(model, inputs(17))
    assert [(c.name, c.causes[0].kind) for c in result.culprits] == [("parts.2", "resampling")]
    assert "not audited" not in {layer.status for layer in result.layers}


def test_what_cannot_be_judged_is_not_called_clean():
    parts = Code(torch.fft.rfft2), Code(lambda z, n: torch.fft.irfft2(z, n)), nn.ReLU()
    result = audit(Code(lambda x, a, b, _: b(a(x), x.shape[2:]).abs(), *parts), inputs())
    assert [(layer.status, layer.local_error) for layer in result.layers[1:]] == [
        ("not audited", None)
    ] * 3
    assert result.culprit == "Code"


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_our_own_models_show_each_layer(dim):
    result = audit(
        models.FNO(dim=dim, width=4, depth=2, max_wavenumber=3), 4 * inputs(dim=dim, channels=1)
    )
    statuses = {layer.name: layer.status for layer in result.layers}
    assert statuses["layers.0.affine.spectral"] == statuses["layers.1.affine.pointwise"] == "clean"
    assert {layer.name for layer in result.culprits} == {
        "layers.0.activation",
        "projection.activation",
    }


def test_channels_last_and_flattened_layouts():
    model = Code(
        lambda x, a, s: s(a(x).flatten(1, 2)).view_as(x), nn.Linear(WIDTH, WIDTH), nn.Softsign()
    )
    result = audit(model, inputs().movedim(1, -1).numpy(), channels_last=True)
    assert [layer.status for layer in result.layers] == ["inherited", "clean", "at fault"]


def test_the_wrapper_cures_a_channels_last_model():
    model, x = nn.Sequential(nn.Linear(WIDTH, 2), nn.Softsign()), inputs().movedim(1, -1)
    wrapped = wrap(model, x.shape[1:-1], channels_last=True)
    assert torch.equal(wrapped(x), model(x.contiguous()))
    assert audit(wrapped, x, channels_last=True).equivalent


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (lambda x: functional.dropout(x, 0.1), "random"),
        (lambda x: x * math.nan, "NaN"),
        (lambda x: 0 * x, "zero"),
        (lambda x: 0 * x + 2, "constant"),
        (lambda x: x.unflatten(-1, (3, -1)).flatten(-2), "not measured at 16×16"),
        (lambda x: x / (x.shape[-1] - 17), "ε reaches"),
    ],
)
def test_odd_models_get_a_true_statement(code, reason):
    result = audit(Code(code), inputs())
    assert not result.equivalent
    assert reason in result.verdict.reason
    json.dumps(result.to_dict(), allow_nan=False)
    with pytest.raises(AssertionError, match=reason):
        assert_representation_equivalent(Code(code), inputs())


def test_the_tolerance_decides():
    nearly = Code(lambda x: x + 1e-3 * x**2)
    assert_representation_equivalent(nearly, inputs(), tolerance=1e-2)
    with pytest.raises(AssertionError, match="pointwise nonlinearity"):
        assert_representation_equivalent(nearly, inputs(), tolerance=1e-4)


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (nn.Conv2d(5, 5, 1), inputs(), "fails on the inputs themselves"),
        (nn.Flatten(), inputs(), "must return a tensor"),
        (nn.Identity(), torch.zeros(4, 9), "must be"),
        (nn.Identity(), inputs() * math.nan, "NaN"),
        (nn.Tanh, inputs(), "torch.nn.Module or a function"),
    ],
)
def test_an_audit_that_cannot_run_says_why(model, x, message):
    with pytest.raises(UserError, match=message):
        audit(model, x)


def test_the_model_is_left_as_it_was():
    class Restless(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("seen", torch.zeros(()))
            self.calls = 0

        def forward(self, x):
            self.seen += 1
            self.calls += 1
            return x + 1e5

    model = nn.Sequential(
        mix(), nn.BatchNorm2d(WIDTH), nn.Dropout().eval(), Restless(), nn.ReLU(True)
    )
    hook = model[0].register_forward_hook(lambda *_: None)
    x, before = inputs(), copy.deepcopy(model.state_dict())
    kept, seed = x.clone(), torch.get_rng_state()
    audit(model, x, [16], worst_case=True)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [module.training for module in model] == [True, True, False, True, True]
    assert (model[3].calls, list(model[0]._forward_hooks)) == (0, [hook.id])
    assert not any("forward" in vars(module) for module in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert torch.equal(x, kept)
    assert torch.equal(seed, torch.get_rng_state())


def test_the_work_grows_linearly_with_the_calls():
    def evaluations(depth):
        count = []
        audit(
            nn.Sequential(*(Code(lambda x: count.append(1) or x.tanh()) for _ in range(depth))),
            inputs(dim=1),
        )
        return len(count)

    assert evaluations(24) <= 4 * evaluations(6)


def test_the_worst_case_of_a_linear_layer_is_its_largest_singular_value():
    layer = nn.Conv1d(2, 2, 3, padding=1, bias=False).double()
    x = 3 * inputs(dim=1, channels=2).double()
    with torch.no_grad():
        basis = torch.eye(30, dtype=torch.float64).view(30, 2, 15)
        matrix = aliasing_error(layer, Batch(basis, periodic(15)), periodic(22)).error.flatten(1)
    worst = audit(layer, x, [22], worst_case=True).worst_case
    assert worst.ratio == pytest.approx(np.linalg.norm(matrix.numpy(), 2), rel=1e-5)
    assert float(worst.input.square().mean()) == pytest.approx(float(x.square().mean()))
    assert float((worst.input.flatten() @ matrix).norm() / worst.input.norm()) == pytest.approx(
        worst.ratio
    )


def test_names_stay_text_in_a_terminal_and_a_notebook():
    model = nn.Sequential()
    model.add_module("<b>[red]\x1b[2J", nn.Tanh())
    result = audit(model, inputs())
    assert "<b>[red]\\x1b[2J" in repr(result)
    assert "<b>" not in result._repr_html_()


def test_the_python_interface_imports_no_hydra():
    script = (
        "import sys, torch, renobench; renobench.audit(torch.nn.Tanh(), torch.randn(1, 1, 9));"
        "renobench.load_model; renobench.testing;"
        "assert not {'hydra', 'omegaconf'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def kinds_of(result):
    return {cause.kind for cause in result.culprits[0].causes}


def test_round_off_inside_a_float32_model_is_no_fault():
    tied = Code(lambda x: resample(x.float(), x.shape[-1]).to(x.dtype) + 0 * x)
    for model, x in ((tied, inputs() + 1e5), (Code(lambda x: x.float() + 300), inputs())):
        assert audit(model, x).equivalent is None


def test_the_identity_is_equivalent_on_a_redundant_frame():
    frame = Frame((Uneven.at(np.tanh(np.linspace(-2, 2, 32)) / 2 + 0.5, Space.COSINE),))
    assert frame.axes[0].modes < 32
    assert audit(nn.Identity(), torch.randn(2, 1, 32), frame=frame).equivalent


def test_samples_that_show_nothing_hide_no_fault():
    x = torch.cat([torch.ones(2, WIDTH, 15, 15), inputs(), torch.zeros(1, WIDTH, 15, 15)])
    assert audit(nn.Sequential(nn.ReLU()), x).culprit == "0"


def test_a_large_channel_hides_no_fault_and_a_constant_one_makes_none():
    assert audit(Code(lambda x: torch.cat([1e6 * x, x.relu()], 1)), inputs()).equivalent is False
    assert audit(Code(lambda x: torch.cat([x, 0 * x + 1], 1)), inputs()).equivalent


def test_a_layer_that_never_reaches_the_output_is_not_the_culprit():
    model = Code(lambda x, conv, f: f(x + 0 * conv(x)), nn.Conv2d(3, 3, 3, padding=1), nn.Tanh())
    assert audit(model, inputs() / 3).culprit == "parts.1"


@pytest.mark.parametrize(
    ("model", "options", "kinds"),
    [
        (nn.InstanceNorm2d(WIDTH), {}, {"nyquist"}),
        (nn.Conv2d(WIDTH, 1, 9, padding=4, padding_mode="circular"), {}, {"stencil"}),
        (nn.ConvTranspose2d(WIDTH, 1, 2, 2), {}, {"resampling"}),
        (Code(shifted_twice), {"resolutions": 17}, {"parity"}),
        (models.SpectralConv(WIDTH, 1, (3, 3)), {"frame": "centres"}, {"boundary"}),
        (
            Code(lambda x, a, b: b(a(x + torch.linspace(0, 9, x.shape[-1])).relu()), mix(), mix()),
            {},
            {"position", "pointwise"},
        ),
    ],
)
def test_causes_from_an_even_grid(model, options, kinds):
    assert kinds_of(audit(model, torch.randn(2, WIDTH, 16, 16), **options)) == kinds


def test_a_wrapped_model_is_labelled_and_its_inside_is_not_called_clean():
    result = audit(wrap(nn.Sequential(nn.Tanh()), (15, 15)), inputs())
    assert result.conclusions()[0].startswith("Equivalent (wrapped)")
    assert [layer.status for layer in result.layers] == ["clean", "not audited", "not audited"]


def test_compiled_models_and_models_without_gradients():
    compiled = torch.compile(nn.Sequential(mix(), nn.Tanh()), backend="eager")
    assert audit(compiled, inputs()).culprit == "_orig_mod.1"
    result = audit(Code(lambda x: x.detach().tanh()), inputs(), worst_case=True)
    assert (result.culprit, result.worst_case) == ("Code", None)
    assert "needs gradients" in result.conclusions()[1]


@pytest.mark.parametrize(
    "second",
    [
        lambda x: 101325 + 0.1 * functional.gelu(x),
        lambda x: 1e9 + x.relu(),
        lambda x: x.square().sum((2, 3), keepdim=True).expand_as(x),
        lambda x: 0 * x + (x.shape[-1] - 15),
    ],
)
def test_a_fault_in_a_channel_that_hardly_varies_is_found(second):
    result = audit(Code(lambda x: torch.cat([x, second(x)], 1)), inputs())
    assert (result.equivalent, result.culprit) == (False, "Code")


def in_bfloat16(x, conv):
    with torch.autocast("cpu", torch.bfloat16):
        return conv(x).to(x.dtype)


def in_spectrum(x, weights):
    return 300 + torch.fft.irfft2(torch.fft.rfft2(x) * weights[0], x.shape[2:])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Code(lambda x: (x + 101325) - 101325),
        lambda: Code(in_bfloat16, mix()),
        lambda: Code(in_spectrum, nn.ParameterList([torch.ones(1, dtype=torch.cfloat)])),
    ],
)
def test_coarse_rounding_inside_a_model_is_lifted_by_float64(make):
    assert audit(make(), inputs()).equivalent


def test_autocast_around_an_audit_changes_nothing():
    model, x = Code(lambda x, w: w(x.float()), mix()), inputs()
    with torch.autocast("cpu", torch.bfloat16):
        result, moved = audit(model, x), resample(x, 16)
    assert result.eps == audit(model, x).eps
    assert torch.equal(moved, resample(x, 16))


@pytest.mark.parametrize("unit", [1e-24, 1e20])
def test_the_unit_of_the_data_does_not_matter(unit):
    x = inputs()
    assert audit(nn.ReLU(), unit * x).eps == pytest.approx(audit(nn.ReLU(), x).eps, rel=1e-4)


@pytest.mark.parametrize("shape", [(128, 32), (16, 64)])
def test_every_axis_of_a_rectangle_meets_both_parities(shape):
    no_size = Code(lambda x: torch.fft.irfft2(torch.fft.rfft2(x)))
    assert audit(no_size, torch.randn(2, 1, *shape)).equivalent is False


def test_our_models_are_audited_and_wrapped_on_their_own_frame():
    model, x = models.FNO(width=3, frame=Frame.of("nodes", (9, 9))), torch.randn(2, 1, 9, 9)
    assert audit(model, x, [17]).frame == "9×9 nodes"
    assert torch.equal(wrap(model, (9, 9))(x), model(x))


def test_all_the_inputs_are_checked_and_may_be_any_array():
    x = torch.cat([0 * inputs(), inputs()])
    assert audit(nn.ReLU(), list(x.flip(0).numpy()[::-1]), {16, 17}).equivalent is False
    x[-1, 0, 0, 0] = math.nan
    with pytest.raises(UserError, match="inputs hold NaN"):
        audit(nn.ReLU(), x)


@pytest.mark.parametrize(
    "options",
    [{"tolerance": t} for t in (math.nan, 0, None, [16, 17], 32)] + [{"resolutions": [(16, 16)]}],
)
def test_an_option_that_would_pass_any_model_is_refused(options):
    with pytest.raises(UserError, match=next(iter(options))):
        assert_representation_equivalent(nn.Tanh(), inputs(), **options)


def test_a_model_may_read_torchs_older_switches_and_hold_sparse_buffers():
    def careful(x):
        with torch.backends.cudnn.flags(enabled=False):
            return x + torch.backends.cuda.matmul.allow_tf32 * x.relu()

    model = Code(careful)
    model.register_buffer("links", torch.eye(3).to_sparse())
    torch.set_float32_matmul_precision("high")
    try:
        assert audit(model, inputs()).equivalent
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_fault_below_round_off_is_never_called_equivalent():
    def pressure(x):
        return torch.cat([x, 1e5 + 0.1 * x.relu()], 1)

    x = torch.cat([torch.zeros(1, 1, 2**15), torch.randn(2, 1, 2**15)])
    assert audit(Code(pressure), x, [2**15 + 1]).equivalent is False
    assert audit(Code(lambda x: pressure(x.float())), torch.randn(4, 1, 32)).equivalent is None
