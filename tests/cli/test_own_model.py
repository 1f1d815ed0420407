"""Mistakes in a user's own class, none of which may end in a number."""

import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import json_of, rows_of, weights_of

import renobench

CLASSES = """
from typing import TYPE_CHECKING

import numpy as np
from torch import nn
from renobench.models import FNO

if TYPE_CHECKING:
    from renobench.frames import Frame

class Annotated(nn.Conv1d):
    def __init__(self, in_channels: int, frame: Frame | None = None) -> None:
        super().__init__(in_channels, 2, 1)

class Ours(FNO):
    pass

class Counted(FNO):
    def __init__(self):
        super().__init__(1, 2, 2, 2, 1)
        self.network = nn.BatchNorm1d(int(self.lifting.bias.numel() + 0 * self.lifting.bias[0]))

    def forward(self, x, frame):
        return self.network(super().forward(x, frame))

class Bent(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv1d(2, 4, 1), nn.Tanh(), nn.Conv1d(4, 2, 1))

class Noisy(Bent):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x))

class Shaken(Bent):
    def forward(self, x):
        return super().forward(x) + np.random.default_rng().normal()

class Scaled(Bent):
    def forward(self, x):
        from parts import scaling
        return super().forward(x) * scaling.factor(x)

class Noted(Bent):
    count = 0

    def state_dict(self, *arguments, **options):
        state = super().state_dict(*arguments, **options)
        state["_metadata"] = {"activation": nn.functional.gelu}
        return state

    def get_extra_state(self):
        return {"count": 7}

    def set_extra_state(self, state):
        self.count = state["count"]

class Pickled(Noted):
    def get_extra_state(self):
        return Bent

class Batched(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2, track_running_stats=False))

class Named(Bent):
    def forward(self, x):
        return {"out": super().forward(x)}

class OneChannel(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv1d(2, 1, 1))

class ChannelsLast(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(2, 2))

class Lazy(nn.Sequential):
    def __init__(self):
        super().__init__(nn.LazyConv1d(2, 1))

class Wide(nn.Sequential):
    def __init__(self, dim=32):
        super().__init__(nn.Conv1d(2, dim, 1), nn.Conv1d(dim, 2, 1))
"""
DATA = "data=file data.path=d.npz data.frame=periodic"


@pytest.fixture
def train(cli):
    x = np.random.default_rng(0).normal(size=(10, 2, 9))
    np.savez("d.npz", x=x, y=x**2)
    Path("own.py").write_text(CLASSES)
    Path("conf/model").mkdir(parents=True)
    Path("parts").mkdir()
    Path("parts/scaling.py").write_text("def factor(x):\n    return 1\n")

    def run(name, code=0, words=""):
        Path("conf/model/own.yaml").write_text(f"_target_: own.{name}")
        line = f"run model=own {DATA} trainer.epochs=1 eval.resolutions=[12] hydra.run.dir=run"
        return cli(f"{line} {words} --config-dir conf", code)

    yield run
    edit("own.py", "", "")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Named", "not dict"),
        ("OneChannel", "(batch, 2, *grid), not the shape (7, 1, 9)"),
        ("ChannelsLast", "(batch, channel, *grid) = (7, 2, 9)"),
        ("Lazy", "lazy layers"),
        ("Wide", "dim=32 would be replaced"),
    ],
)
def test_a_class_that_does_not_fit_is_refused_with_the_cause(train, name, message):
    assert message in " ".join(train(name, code=2).split())


def test_annotations_may_name_what_only_a_type_checker_imports(train, cli):
    assert " equivalent" in train("Annotated")
    assert "Equivalent" in cli(f"audit module=own.py:Annotated {DATA}")


def test_a_dim_that_means_a_width_may_be_set_and_is_never_replaced(train, cli):
    train("Wide", words="+model.dim=32")
    assert "dim=32 would be replaced" in cli(f"audit module=own.py:Wide {DATA}", 2)


@pytest.mark.parametrize("name", ["Bent", "Ours"])
def test_a_run_is_not_evaluated_with_edited_code(train, cli, name):
    train(name)
    before = rows_of("run/aliasing.csv")
    getattr(sys.modules["own"], name).forward = lambda self, x, *frame: 3 * x
    assert "code has changed" in " ".join(
        cli("eval-resolution runs=run eval.resolutions=[12]", 2).split()
    )
    assert rows_of("run/aliasing.csv") == before


def edit(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new, 1))
    for name in ("own", "parts", "parts.scaling"):
        sys.modules.pop(name, None)


def test_rows_from_before_an_edit_for_other_grids_are_set_aside(train, cli):
    def resolutions(pattern):
        return [[int(row["resolution"]) for row in rows_of(p)] for p in Path("run").glob(pattern)]

    train("Scaled")
    edit("own.py", "class Scaled(Bent):", 'class Scaled( Bent ):  # a note\n\n    """Words."""')
    cli("eval-resolution runs=run eval.resolutions=[13]")
    assert resolutions("aliasing*.csv") == [[12, 13]]
    edit("parts/scaling.py", "return 1", "return x.shape[-1] / 9")
    assert "do not compare" in cli("eval-resolution runs=run eval.resolutions=[14]")
    assert resolutions("aliasing.csv") == [[14]]
    assert resolutions("aliasing_until_*.csv") == [[12, 13]]


@pytest.mark.parametrize(
    ("file", "old", "new"), [("own.py", "Tanh", "SiLU"), ("parts/scaling.py", "1", "2.0")]
)
def test_edited_code_neither_resumes_nor_adds_seeds(train, cli, file, old, new):
    train("Scaled", words="-m seed=0,1")
    Path("run/seed-1/metrics.json").unlink()
    edit(file, old, new)
    for output in (train("Scaled", 2, "-m seed=2,3"), cli("train resume=run/seed-1", 2)):
        assert f"{file} has been edited" in output
    assert sorted(path.name for path in Path("run").glob("seed*")) == ["seed-0", "seed-1"]


def test_code_may_be_mended_while_its_run_has_no_checkpoint(train):
    train("Named", 2)
    edit("own.py", '{"out": super().forward(x)}', "super().forward(x)")
    train("Named")


def test_notes_in_a_state_dict_are_no_part_of_the_weights(train, cli):
    train("Noted")
    assert "_metadata" not in weights_of("run")
    Path("run/metrics.json").unlink()
    assert "Continuing" in cli("run resume=run")
    assert renobench.load_model("run").network.count == 7


def test_a_state_that_cannot_be_stored_safely_is_refused_before_training(train):
    assert "cannot be stored safely (own.Bent)" in train("Pickled", 2)
    assert not Path("run").exists()


def test_batch_statistics_are_the_same_on_every_grid(train, cli):
    x = np.random.default_rng(0).normal(size=(40, 2, 4001)) * np.arange(1, 41)[:, None, None]
    np.savez("d.npz", x=x, y=x**2)
    assert "not equivalent" not in train("Batched", words="eval.resolutions=[4001,40001]")
    assert float(rows_of("run/aliasing.csv")[1]["eps_l2"]) < 1e-5


def test_random_numbers_from_outside_torch_are_no_edit(train, cli):
    train("Shaken")
    cli("eval-resolution runs=run eval.resolutions=[13]")
    assert len(rows_of("run/aliasing.csv")) == 2


def test_a_subclass_of_ours_is_built_with_values_and_sees_whole_batches(train):
    x = np.random.default_rng(0).normal(size=(10, 2, 2**14))
    np.savez("d.npz", x=x, y=x**2)
    train("Counted")
    assert weights_of("run")["network.network.num_batches_tracked"] == 1


def test_a_random_model_does_not_pass_for_an_edited_one(train, cli):
    train("Noisy")
    assert "random in eval mode" in cli("audit runs=run")


@pytest.mark.parametrize("cure", ["none", "wrapper"])
def test_a_runs_network_is_not_audited_without_its_scaling(train, cli, cure):
    train("Bent", words=f"cure={cure}")
    assert "runs=DIR" in cli(f"audit module=own.py:Bent weights=run/checkpoint.pt {DATA}", 2)


def test_an_audit_of_a_module_refuses_keys_that_it_would_ignore(train, cli):
    assert "cure has no effect" in cli(f"audit module=own.py:Bent {DATA} cure=wrapper", 2)
    assert "takes no audit.samples" in train("Bent", 2, "audit.samples=2")
    Path("conf/experiment").mkdir()
    Path("conf/experiment/cured.yaml").write_text("# @package _global_\ncure: {wrap: true}")
    line = f"audit module=own.py:Bent {DATA} experiment=cured --config-dir conf"
    assert "cure has no effect" in cli(line, 2)


def test_a_module_named_in_a_config_is_audited_on_the_data_that_is_asked_for(train, cli):
    Path("conf/mine.yaml").write_text("defaults: [config, _self_]\nmodule: own.py:Bent")
    cli(f"audit {DATA} hydra.run.dir=audit --config-dir conf --config-name mine")
    assert json_of("audit/audit.json")["frame"] == "9 periodic"
