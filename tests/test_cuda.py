import pytest
import torch
from helpers import SMALL, bandlimited, close, json_of, rows_of, same_weights

import renobench
from renobench.data.pde.navier_stokes import NavierStokes

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(("shape", "wavenumber"), [((61, 61), 8), ((1024,), 200), ((200, 200), 97)])
def test_the_fno_equals_its_cpu_twin(shape, wavenumber):
    model = renobench.models.FNO(dim=len(shape), max_wavenumber=wavenumber)
    x = torch.randn(2, 1, *shape)
    close(model(x), model.cuda()(x.cuda()).cpu(), 1e-4)


def test_the_solver_equals_its_cpu_twin():
    flow = NavierStokes(n_train=1, n_test=1, truth_resolution=127, viscosity=1e-3, time=0.5)
    omega = bandlimited((65, 65), 3)
    close(flow.solve(omega.cuda()).cpu(), flow.solve(omega), 1e-9)


@pytest.mark.parametrize("model", ["cno", "sno", "bfno_alias_free"])
def test_auto_takes_the_gpu_repeats_itself_and_shows_no_tf32(cli, model):
    for folder in "ab":
        cli(f"run {SMALL} model={model} eval.resolutions=[10,17] hydra.run.dir={folder}")
    assert json_of("a/status.json")["device"] == "cuda"
    assert same_weights("a", "b")
    assert max(float(row["eps_l2"]) for row in rows_of("a/aliasing.csv")) < 1e-5
    cli("audit runs=a tolerance=1e-5")
    cli("eval-resolution runs=a device=cpu")
