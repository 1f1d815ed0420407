from pathlib import Path

import pytest
import torch
from helpers import SMALL, close, json_of

import renobench
from renobench.support.errors import UserError

STILL = f"{SMALL} optimizer.lr=1e-12"


@pytest.mark.parametrize("cure", ["none", "wrapper"])
def test_a_run_starts_as_the_function_that_another_ended_as(cli, cure):
    cli(f"train {SMALL} cure={cure} hydra.run.dir=first")
    cli(f"train {STILL} weights=first data.seed=1 seed=1 hydra.run.dir=second")
    x = torch.randn(2, 1, 9, 9)
    close(renobench.load_model("second")(x), renobench.load_model("first")(x), 1e-5)
    cli(f"train {SMALL} weights=first/checkpoint.pt hydra.run.dir=third")
    assert (
        json_of("third/metrics.json")["train_error"] < json_of("first/metrics.json")["train_error"]
    )


def test_a_run_that_has_begun_needs_its_source_no_more(cli):
    cli(f"train {SMALL} hydra.run.dir=first")
    cli(f"train {SMALL} weights=first hydra.run.dir=second")
    Path("first").rename("moved")
    cli("run resume=second eval.resolutions=[10] logger=tensorboard")
    assert "name: tensorboard" in Path("second/config.yaml").read_text()


def test_a_file_gives_the_networks_weights(cli):
    network = renobench.models.CNN(width=4, depth=2)
    torch.save(network.state_dict(), "weights.pt")
    cli(f"train {STILL} model=cnn weights=weights.pt hydra.run.dir=run")
    torch.testing.assert_close(
        renobench.load_model("run").network.state_dict(), network.state_dict()
    )
    assert "do not fit" in cli(f"train {SMALL} weights=weights.pt", 2)
    assert not Path("outputs").exists()


def test_the_weights_of_another_model_are_refused_even_where_they_fit(cli):
    cli(f"train {SMALL} hydra.run.dir=first")
    assert "model is fno, not bfno" in cli(f"train {SMALL} model=bfno weights=first", 2)
    assert "no file" in cli(f"train {SMALL} weights=absent", 2)
    assert not Path("outputs").exists()


def test_a_finer_grid_takes_the_wavenumbers_that_the_first_grid_left(cli):
    cli(f"train -m {SMALL} hydra.sweep.dir=sweep")
    assert "Name one run" in cli(f"train {SMALL} weights=sweep", 2)
    finer = f"train {STILL} data.resolution=13 weights=sweep/0 hydra.run.dir=finer"
    assert "Set model.max_wavenumber=4" in cli(finer, 2)
    cli(f"{finer} model.max_wavenumber=4")
    x = torch.randn(2, 1, 13, 13)
    close(renobench.load_model("finer")(x), renobench.load_model("sweep/0")(x), 1e-5)


@pytest.mark.parametrize(
    ("weights", "cause"), [(3, "should be a path"), (torch.nn.Identity(), "cannot be stored")]
)
def test_weights_that_are_no_path_are_refused(cli, weights, cause):
    with pytest.raises(UserError, match=f"^weights.* {cause}"):
        renobench.train("fno", renobench.data.Wave(), weights=weights)
