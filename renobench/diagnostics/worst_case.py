"""A lower bound on the operator norm of ε (Def. 3.1), by gradient ascent."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn

from renobench.diagnostics.findings import WorstCase
from renobench.frames import Frame
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch
from renobench.measures.round_off import noise_like

_ITERATIONS = 100


def worst_case(model: nn.Module, values: Tensor, frame: Frame, other: Frame) -> WorstCase:
    """Maximise ‖ε(c)‖/‖c‖ over the functions of `frame` that have the RMS norm of `values`.

    The ascent starts once from the first of `values`, and once from white noise.
    """
    radius = values.flatten(1).norm(dim=1).square().mean().sqrt()
    noise = noise_like(values[:1].cpu())
    best = WorstCase(0.0, other.resolution, values[:1].cpu())

    def descent(direction: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        with torch.enable_grad():
            free = values.new_tensor(direction).requires_grad_()
            c = (radius * free / free.norm()).view_as(noise)
            ratio = aliasing_error(model, Batch(c, frame), other).error.norm() / radius
            [gradient] = torch.autograd.grad(ratio.clamp(min=1e-30).log(), free)
        if ratio > best.ratio:
            best = WorstCase(ratio.item(), other.resolution, c.detach().cpu())
        return -np.log(max(ratio.item(), 1e-30)), -gradient.double().cpu().numpy()

    for start in (values[:1].cpu(), noise):
        direction = (start / start.norm()).flatten().double().numpy()
        minimize(descent, direction, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    return best
