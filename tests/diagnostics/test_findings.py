"""The line, the cause and the size of what the audit finds."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import bandlimited
from torch import nn
from torch.nn import functional as F

import renobench
from benchmarks.planted import FAULTS, trial
from renobench import audit, models, resample, wrap
from renobench.diagnostics.findings import REMEDIES


def smooth(n=16, k=3, channels=1, dim=2):
    return bandlimited((n,) * dim, k, batch=2, channels=channels, dtype=torch.float32)


def wave(n, k=1):
    return torch.cos(2 * math.pi * k * torch.arange(n, dtype=torch.float64) / n)[None, None]


def told(result):
    return [(finding.operation, finding.cause) for finding in result.findings]


def low_pass(x):
    return resample(resample(x, 7), x.shape[2:])


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_planted_in_a_generated_program_is_found_at_its_line(cause, tmp_path):
    for seed in range(3):
        outcome = trial(seed, cause, tmp_path)
        assert (outcome.right_line, outcome.cause) == (True, cause), outcome


def test_generated_equivalent_programs_raise_no_alarm(tmp_path):
    assert not any(trial(seed, None, tmp_path).alarm for seed in range(8))
    assert {*FAULTS, "unknown"} == {*REMEDIES}


class Layer(nn.Module):
    def forward(self, x):
        return x + F.gelu(x)


def test_a_line_that_every_layer_reaches_is_one_finding():
    result = audit(nn.Sequential(Layer(), Layer(), Layer()), smooth())
    [found] = json.loads(json.dumps(result.to_dict()))["findings"]
    assert Path(found["file"]).read_text().splitlines()[found["line"] - 1].strip() == found["code"]
    assert (found["code"], found["count"]) == ("return x + F.gelu(x)", 3)
    assert (found["operation"], found["cause"]) == ("gelu", "pointwise")
    assert found["module"] == result.culprit
    assert found["error"] == max(layer.own_error for layer in result.layers[1:])
    text = repr(result)
    assert text.startswith("Not equivalent")
    assert text.index(found["code"]) < text.index("Remedy") < text.index("From 16×16")


def test_findings_are_ranked_by_their_effect_which_is_the_eps_of_each_alone():
    def model(x, bent=1.0, moved=1e-3):
        return x + bent * (0.1 * x).tanh() + moved * x.roll(1, -1)

    x = 8 * smooth(15, 7)
    tanh, roll = audit(model, x, [30]).findings
    assert (tanh.operation, roll.operation) == ("tanh", "roll")
    assert tanh.error < roll.error
    [alone] = audit(model, x, [30], kwargs={"moved": 0.0}).measures
    assert tanh.effect == pytest.approx(alone.eps_varying, rel=0.01)


def test_pooling_and_interpolation_are_resampling():
    result = audit(lambda x: F.interpolate(F.avg_pool2d(x, 2), scale_factor=2), smooth())
    assert {*told(result)} == {("avg_pool2d", "resampling"), ("interpolate", "resampling")}


def test_zeros_around_a_filter_are_one_padding():
    result = audit(lambda x: low_pass(F.pad(x, (4, 4, 4, 4)))[..., 4:-4, 4:-4], smooth())
    assert told(result) == [("pad", "padding")]


def test_patches_are_not_blamed_on_the_nyquist_mode():
    model = nn.Sequential(nn.Conv2d(1, 4, 4, 4), nn.ConvTranspose2d(4, 1, 4, 4))
    result = audit(model, torch.randn(2, 1, 36, 36))
    assert {*told(result)} == {("conv2d", "resampling"), ("conv_transpose2d", "resampling")}


def central(x):
    difference = x.roll(-1, -1) - x.roll(1, -1)
    return difference * x.shape[-1] / 2


def test_a_central_difference_is_a_stencil_with_its_truncation_error():
    [found] = audit(central, wave(64), [128]).findings
    exact = math.sin(2 * math.pi / 128) * 128 / (math.sin(2 * math.pi / 64) * 64) - 1
    assert (found.cause, found.error) == ("stencil", pytest.approx(exact, rel=1e-6))
    assert "at order 2" in found.evidence


def sliced(x):
    padded = F.pad(x, (1, 1), mode="circular")
    return (padded[..., 2:] - 2 * x + padded[..., :-2]) * x.shape[-1] ** 2


def scaled_first(x):
    x = x * x.shape[-1]
    return x.roll(-1, -1) - x


@pytest.mark.parametrize(("model", "order"), [(central, 2), (sliced, 2), (scaled_first, 1)])
def test_a_difference_has_the_right_scale_also_on_white_noise(model, order):
    [found] = audit(model, torch.randn(2, 1, 32)).findings
    assert (found.cause, found.evidence[-8:]) == ("stencil", f"order {order}.")


class Normalised(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", smooth()[:1])

    def forward(self, x):
        x = x - self.mean
        return x.tanh()


def test_a_model_that_is_tied_to_its_grid_still_shows_its_aliasing():
    model, x = Normalised(), smooth()
    result = audit(model, x)
    assert result.equivalent is False
    assert told(result) == [("sub", "fixed_grid"), ("tanh", "pointwise")]
    assert result.findings[0].code == "x = x - self.mean"
    assert "renobench.wrap" in result.findings[0].remedy
    [free] = audit(torch.tanh, x - model.mean, [32]).findings
    assert result.findings[1].error == pytest.approx(free.error, rel=1e-4)
    assert [m.shift_error > 0.1 for m in result.measures if m.is_training_frame] == [True]
    assert audit(wrap(model, (16, 16)), x).equivalent


@pytest.mark.parametrize("crops_the_input", [False, True])
def test_a_crop_to_a_stored_size_is_a_fixed_grid(crops_the_input):
    table = torch.randn(40, 40)

    def model(x):
        if crops_the_input:
            return x[..., :16, :16] + table[:16, :16]
        embedding = table[: x.shape[2], : x.shape[3]]
        return x + embedding

    [found] = audit(model, smooth()).findings
    assert (found.operation, found.cause) == ("getitem", "fixed_grid")


def test_an_error_within_the_tolerance_is_clean():
    x = 0.1 + 0.02 * smooth(15, 7).double()
    result = audit(nn.Sequential(nn.Tanh(), nn.ZeroPad2d((1, -1, 0, 0))), x)
    tolerance = 1.2 * result.layers[1].local_error  # Against its variation, the error is above it.
    result = audit(nn.Sequential(nn.Tanh(), nn.ZeroPad2d((1, -1, 0, 0))), x, tolerance=tolerance)
    assert [layer.status for layer in result.layers] == ["inherited", "clean", "at fault"]
    assert told(result) == [("pad", "stencil")]


def test_errors_that_cancel_are_not_found_beside_one_that_does_not():
    def model(x):
        total = x.sum((2, 3), keepdim=True)
        count = x[0, 0].numel()
        fine = resample(x, 2 * x.shape[-1])
        x = x + total / count + resample(fine * fine, x.shape[2:])
        return x.roll(3, -1).flip(1).roll(-3, -1).relu()

    assert told(audit(model, smooth(15, 7, channels=2))) == [("relu", "pointwise")]


def test_scales_that_are_nested_like_brackets_cancel():
    def model(x):
        n = x.shape[-1]
        x = (x * n).flip(1).neg() / n
        return ((x * n).flip(1).neg() / n).relu()

    assert told(audit(model, smooth(dim=1))) == [("relu", "pointwise")]


def test_a_sum_that_is_also_used_bare_is_at_fault():
    def model(x):
        total = (x + 1).sum(-1, keepdim=True)
        return x + total / x.shape[-1] + 0.01 * total

    assert told(audit(model, smooth(dim=1))) == [("sum", "scale")]


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.ramps = {}

    def forward(self, x):
        n = x.shape[-1]
        if n not in self.ramps:
            self.ramps[n] = torch.linspace(0, 1, n)
        return x + self.ramps[n] + torch.sin(2 * math.pi * torch.arange(n) / n)


def test_a_cached_constant_is_blamed_where_it_is_made_and_the_cache_is_left_as_it_was():
    model, x = Cached(), smooth()
    model(x)
    assert told(audit(model, x)) == [("linspace", "position")]
    assert [*model.ramps] == [16]


def test_writes_through_views_are_followed():
    def model(x):
        out = torch.zeros_like(x)
        first, second = out[:, :1], out[:, 1:]
        first += x[:, 1:]
        second.copy_(x[:, :1]).tanh_()
        return out

    x = smooth(channels=2)
    [found] = audit(model, x, [32]).findings
    [alone] = audit(torch.tanh, x[:, :1], [32]).findings
    assert (found.operation, found.error) == ("tanh", pytest.approx(alone.error, rel=1e-4))


def test_the_parts_of_a_spectrum_are_no_fields_and_those_of_its_inverse_are():
    def model(x):
        z = torch.fft.fft2(x)
        return torch.fft.ifft2(torch.complex(z.real, -z.imag)).real.abs()

    assert told(audit(model, smooth(15))) == [("abs", "pointwise")]


def test_attention_between_points_and_along_axes():
    def attend(tokens):
        return (tokens @ tokens.mT).softmax(-1) @ tokens

    def whole(x):
        return attend(x.flatten(2).mT).mT.reshape(x.shape)

    def axial(x):
        rows = x.permute(0, 2, 3, 1)
        return attend(rows.flatten(0, 1)).reshape(rows.shape).permute(0, 3, 1, 2)

    for model in (whole, axial):
        assert told(audit(model, smooth(9, 4, channels=2))) == [("softmax", "pointwise")]


def test_code_that_runs_on_some_grids_only_is_named():
    def model(x):
        if x.shape[-1] > 20:
            x = x.neg()
        return x + 1

    assert [(f.code, f.cause) for f in audit(model, smooth()).findings] == [
        ("x = x.neg()", "unknown")
    ]


def test_what_follows_code_outside_torch_is_still_audited():
    def model(x):
        doubled = torch.from_numpy(2 * x.numpy())
        return doubled.relu() + torch.from_numpy(np.roll(x.numpy(), 1, -1))

    assert {cause for _, cause in told(audit(model, smooth()))} == {"pointwise", "unknown"}


def by_autograd(x):
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        return torch.autograd.grad(x.tanh().sum(), x)[0]


@pytest.mark.parametrize(
    ("model", "causes"),
    [
        (lambda x: x / x.std((2, 3), keepdim=True), {"scale"}),
        (lambda x: F.unfold(x, 3, padding=1).unflatten(-1, x.shape[2:]), {"stencil"}),
        (lambda x: F.pixel_unshuffle(x, 2), {"resampling"}),
        (lambda x: torch.fft.irfft2(torch.fft.rfft2(x)), {"parity"}),
        (lambda x: x * (1 + 0.1 * x.max().item()), {"unknown"}),
        (torch.vmap(torch.tanh), {"unknown"}),
        (by_autograd, {"unknown"}),
    ],
)
def test_a_cause_is_right_or_unknown(model, causes):
    assert {cause for _, cause in told(audit(model, smooth(), [17, 32]))} == causes


def test_our_models_are_blamed_in_their_own_files():
    for model, cause in ((models.FNO(width=4, depth=2), "pointwise"), (models.CNN(), "stencil")):
        findings = audit(model, 3 * smooth(15, 7), [16]).findings
        assert {Path(found.file).parent.name for found in findings} == {"models"}
        assert {found.cause for found in findings} == {"pointwise", cause}


def test_the_remedies_can_be_followed():
    def dealiased(x):
        return renobench.resample(F.gelu(renobench.resample(x, 32)), x.shape[2:])

    def without_nyquist(x):
        return F.instance_norm(resample(resample(x, 15), x.shape[2:]))

    noise = torch.randn(2, 1, 16, 16)
    assert told(audit(F.instance_norm, noise)) == [("instance_norm", "nyquist")]
    assert audit(dealiased, noise).equivalent
    assert audit(without_nyquist, noise).equivalent


def test_a_norm_over_the_batch_is_equivalent():
    model = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2, track_running_stats=False))
    assert audit(model, torch.randn(12, 1, 61, 61), [62, 122]).equivalent


def test_running_out_of_memory_is_no_finding():
    def model(x):
        if x.shape[-1] > 20:
            raise torch.OutOfMemoryError
        return x

    with pytest.raises(ValueError, match="out of memory"):
        audit(model, smooth(), [17])


def test_a_large_channel_hides_no_finding_in_a_small_one():
    result = audit(lambda x: torch.cat([1e6 * x, 1e-3 * x.relu()], 1), smooth())
    assert told(result) == [("relu", "pointwise")]


def test_choosing_points_by_their_values_is_no_crop():
    result = audit(lambda x: x + x[x > -0.5].mean(), smooth())
    assert [finding.cause for finding in result.findings] == ["pointwise"]


def test_an_output_from_numpy_is_blamed_on_a_line_of_the_model():
    def model(x):
        y = np.tanh(x.numpy())
        return torch.from_numpy(y)

    assert [finding.code for finding in audit(model, smooth()).findings] == [
        "y = np.tanh(x.numpy())"
    ]


def test_the_remedy_for_the_nyquist_mode_works():
    x, m = torch.randn(2, 1, 16, 16), 16
    assert told(audit(F.instance_norm, x)) == [("instance_norm", "nyquist")]
    code = REMEDIES["nyquist"].rpartition(": ")[2].rstrip(".")
    names = {"renobench": renobench, "m": m}
    assert audit(lambda x: F.instance_norm(eval(code, names, {"x": x})), x).equivalent


def test_an_offset_does_not_hide_the_shift_error():
    def own_grid(result):
        return next(measures for measures in result.measures if measures.is_training_frame)

    x = smooth(k=7)
    plain, moved = audit(lambda x: x.tanh(), x), audit(lambda x: x.tanh() + 101325, x)
    assert own_grid(moved).shift_error < 1e-5
    assert own_grid(moved).shift_error_varying == pytest.approx(own_grid(plain).shift_error, 0.02)
    assert "An offset hides it" in repr(moved)
    assert "An offset hides it" not in repr(plain) + repr(audit(lambda x: x + 101325, x))
