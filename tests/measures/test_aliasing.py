import math

import pytest
import torch
from helpers import bandlimited, close, periodic
from torch import nn

from renobench import models, wrap
from renobench.frames import Frame
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch
from renobench.measures.errors import target_aliasing
from renobench.measures.evaluation import Truth, measure
from renobench.measures.precision import evaluating
from renobench.measures.resolutions import default_resolutions
from renobench.measures.results import verdict
from renobench.measures.samples import Split
from renobench.measures.scale import ErrorScale
from renobench.support.errors import UserError

UNIT = ErrorScale((1.0,), (1.0,))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def cosine(k, n, phase=0.0):
    return torch.cos(2 * math.pi * k * torch.arange(n, dtype=torch.float64) / n + phase)[None, None]


def measured(model, x, sizes, **options):
    frame = periodic(*x.shape[2:])
    return measure(model, x, frame, [frame.at(n) for n in sizes], **options)


def test_a_square_aliases_twice_its_wavenumber():
    # cos² = ½ + ½ cos(40·). On 61 points 40 folds to 21; on 121 it is kept, then projected away.
    error = aliasing_error(
        Apply(torch.square), Batch(cosine(20, 61), periodic(61)), periodic(121)
    ).error
    close(error, cosine(21, 61) / 2)
    truth = Truth(UNIT, {periodic(121): Split(cosine(20, 61), torch.ones(1, 1, 61), periodic(61))})
    [row] = measured(Apply(torch.square), cosine(20, 61), [121], truth=truth)
    assert row.eps_l2 == pytest.approx(3**-0.5)
    assert row.eps_l1 == pytest.approx(float(cosine(21, 61).abs().mean()))
    assert row.eps_varying == pytest.approx(1)
    assert row.out_of_band == pytest.approx(3**-0.5)
    assert row.test_error == pytest.approx(0.375**0.5)
    assert row.shift_error < 1e-12


def test_the_error_on_a_finer_grid_splits_at_the_training_band():
    # x² = ½ + ½ cos(40·), and on 61 points ½ + ½ cos(21·). The truth is 1 + cos(40·), of RMS √1.5.
    pairs = Split(cosine(20, 121), 1 + cosine(40, 121), periodic(121))
    truth = Truth(UNIT, {periodic(121): pairs})
    [row] = measured(Apply(torch.square), cosine(20, 61), [121], truth=truth)
    squares = [row.in_band_error**2, row.beyond_band_error**2, row.interpolation_error**2]
    assert squares == pytest.approx([1 / 4 / 1.5, 1 / 8 / 1.5, (1 / 4 + 1 / 8 + 1 / 2) / 1.5])


def test_the_shift_error_of_a_square():
    # Shifted first, the folded mode turns like 40; shifted after, like −21. They end up opposite.
    [row] = measured(Apply(torch.square), cosine(20, 61), [61])
    assert row.shift_error == pytest.approx(2 * 3**-0.5)


@pytest.mark.parametrize("other", [62, 90, 121])
def test_a_difference_stencil_has_the_error_of_its_symbol(other):
    stencil = Apply(lambda x: (x.roll(-1, -1) - x.roll(1, -1)) * x.shape[-1] / 2)
    coarse, fine = (n * math.sin(2 * math.pi * 7 / n) for n in (61, other))
    error = aliasing_error(stencil, Batch(cosine(7, 61), periodic(61)), periodic(other)).error
    close(error, (coarse - fine) * cosine(7, 61, math.pi / 2))


def test_nyquist_modes_stay_out_of_the_shift_error():
    rows = measured(nn.Identity(), torch.randn(2, 1, 8, 8, dtype=torch.float64), [6, 8, 10])
    assert max(row.shift_error for row in rows) < 1e-12


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_the_sno_is_equivalent_exactly_where_the_grid_spans(dtype, limit):
    model = models.SNO().to(dtype)
    nn.init.normal_(model.linear.real)
    rows = measured(model, bandlimited((61, 61), 30, dtype=dtype), default_resolutions(61))
    assert [row.spans for row in rows] == [row.resolution >= 61 for row in rows]
    assert max(row.eps_l2 for row in rows if row.spans) <= limit
    assert min(row.eps_l2 for row in rows if not row.spans) > 1e-3
    assert verdict(rows).equivalent


@pytest.mark.parametrize("kind", [models.CNN, models.FNO, models.BFNO, models.ResFNO, models.UNet])
def test_grid_models_are_not_equivalent_until_they_are_wrapped(kind):
    model, x = kind(width=6), 3 * bandlimited((61, 61), 30, dtype=torch.float32)
    plain, wrapped = (measured(m, x, [61, 62, 63, 121]) for m in (model, wrap(model, (61, 61))))
    assert min(row.eps_l2 for row in plain[1:]) > 1e-4
    assert verdict(plain).equivalent is False
    assert verdict(wrapped).equivalent
    assert wrapped[0].shift_error == pytest.approx(plain[0].shift_error, rel=1e-3)


def test_the_default_resolutions():
    sizes = default_resolutions(61)
    assert (len(sizes), sizes[0], sizes[-1]) == (16, 21, 201)
    assert {60, 61, 62, 63} <= set(sizes)


def test_a_large_constant_neither_hides_a_fault_nor_makes_one():
    x = bandlimited((15, 15), 7, dtype=torch.float32)
    aliased = measured(Apply(lambda v: 1e5 + v + 1e-3 * v**2), x, [16, 31])
    assert aliased[1].eps_l2 < 1e-7
    assert verdict(aliased).equivalent is False
    assert verdict(measured(Apply(lambda v: 1e5 + v), x, [16, 31])).equivalent


def test_round_off_that_float64_cannot_lift_gives_no_verdict():
    weight = torch.ones(1, 1, 1)
    tied = Apply(lambda v: 1e4 + nn.functional.conv1d(v, weight))
    outcome = verdict(measured(tied, bandlimited((15,), 7, dtype=torch.float32), [16, 31]))
    assert outcome.equivalent is None
    assert "round-off" in outcome.reason


@pytest.mark.parametrize(
    ("function", "sizes", "reason"),
    [
        (lambda x: x, [7, 9], "no other evaluated frame spans"),
        (lambda x: x * 0 + 1, [10], "constant"),
        (lambda x: x * math.nan, [10], "not finite"),
        (lambda x: x.unflatten(-1, (3, -1)).flatten(-2), [10, 12], "not measured at 10: Runtime"),
    ],
)
def test_no_verdict(function, sizes, reason):
    outcome = verdict(measured(Apply(function), bandlimited((9,), 4), sizes))
    assert outcome.equivalent is None
    assert reason in outcome.reason


def test_samples_are_read_in_bounded_chunks_and_all_count_alike():
    class Lazy:
        shape, largest = (3000, 1, 61), 0

        def __len__(self):
            return 3000

        def __getitem__(self, part):
            numbers = range(3000)[part]
            self.largest = max(self.largest, len(numbers))
            return torch.cat([cosine(20 if i < 1000 else 3, 61) for i in numbers])

    inputs = Lazy()
    [row] = measure(Apply(torch.square), inputs, periodic(61), [periodic(121)])
    assert row.eps_l2 == pytest.approx(3**-0.5 / 3)
    assert inputs.largest <= 2**15 // 61


def test_a_model_that_overwrites_its_input_is_measured_like_its_twin():
    x = bandlimited((9, 9), 4)
    assert measured(nn.ReLU(inplace=True), x, [9, 12]) == measured(nn.ReLU(), x, [9, 12])


@pytest.mark.parametrize("kind", ["cell_average", "periodic_centres", "jittered", "fourier"])
def test_the_sno_takes_any_frame_and_a_grid_model_only_values(kind):
    frame, x = periodic(9, 9), bandlimited((9, 9), 4)
    others = [frame.at(12, kind)]
    [sno] = measure(models.SNO(frame=frame).double(), x, frame, others)
    [fno] = measure(models.FNO(frame=frame).double(), x, frame, others)
    assert (sno.frame, sno.spans) == (kind, True)
    assert sno.eps_l2 < 1e-12
    assert "not Fourier coefficients" in fno.reason if kind == "fourier" else fno.eps_l2 > 1e-5


def test_non_periodic_frames_have_no_shift_error():
    frame = Frame.of("centres", [8])
    [row] = measure(nn.Identity(), torch.randn(2, 1, 8), frame, [frame.at(12)])
    assert (row.spans, row.shift_error) == (True, None)


def on_a_full_gpu(size):
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("text", ["CUDA error: out of memory", "cuFFT error: CUFFT_ALLOC_FAILED"])
def test_every_grid_is_measured_again_in_batches_that_fit(text):
    def limited(x):
        if x.numel() > 40:
            raise RuntimeError(text)
        return x / x.square().mean().sqrt()  # It mixes its samples, yet is equivalent.

    x = bandlimited((9,), 4, batch=12) * torch.arange(1, 13)[:, None, None]
    assert verdict(measured(Apply(limited), x, [9, 10, 19])).equivalent
    with pytest.raises(UserError, match="out of memory"):
        measured(Apply(limited), x, [10, 41])


@pytest.mark.parametrize("allocate", [torch.empty, bytearray, on_a_full_gpu])
def test_running_out_of_memory_is_no_finding_about_the_model(allocate):
    def greedy(x):
        if x.shape[-1] > 9:
            allocate(2**58)
        return x

    with pytest.raises(UserError, match="out of memory"):
        measure(Apply(greedy), torch.randn(2, 1, 9), periodic(9), [periodic(12)])


def test_the_aliasing_error_of_a_target():
    target = 4 * cosine(2, 33) + 3 * cosine(12, 33)
    assert target_aliasing(Split(target, target, periodic(33)), periodic(9), UNIT) == pytest.approx(
        0.6
    )


def test_evaluation_switches_tf32_off_and_restores_every_mode(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    model = nn.Sequential(nn.Dropout(), nn.Dropout().eval())
    with evaluating(model):
        assert (model[0].training, torch.backends.cudnn.conv.fp32_precision) == (False, "ieee")
    assert [module.training for module in model] == [True, False]
    assert torch.backends.cudnn.allow_tf32
