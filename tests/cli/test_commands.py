import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.signal
import torch
import yaml
from helpers import SMALL, SMALL_DATA, json_of, rows_of

import renobench
from renobench.cli.compose import Composer
from renobench.cli.request import Request
from renobench.cli.usage import COMMANDS, GROUPS
from renobench.data import Source
from renobench.experiment.checking import check_runs
from renobench.support.conf import option_names as options


def test_help_lists_everything_and_imports_nothing_heavy():
    script = (
        "import sys; from renobench.cli.main import main; main(['--help']);"
        "assert not {'torch', 'hydra', 'matplotlib', 'numpy'} & {*sys.modules}"
    )
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(word in text for word in [*COMMANDS, *GROUPS, *options("model")])
    assert max(map(len, text.splitlines())) <= 80


def test_run_stores_what_an_independent_evaluation_finds(cli):
    output = cli(f"run {SMALL} eval.resolutions=[6,9,14] hydra.run.dir=run")
    assert "not equivalent" in output
    pictures = {path.name for path in Path("run").glob("*.png")}
    assert pictures == {"aliasing.png", "learning_curve.png", "prediction.png"}
    status, metrics = json_of("run/status.json"), json_of("run/metrics.json")
    assert (status["state"], status["seed"], status["device"] != "auto") == ("finished", 0, True)
    assert status["versions"]["torch"] == torch.__version__
    assert metrics["max_wavenumber"] == [4, 4]

    def moved(x, n):
        return scipy.signal.resample(scipy.signal.resample(x, n, axis=2), n, axis=3)

    def ratio(a, b):
        return pytest.approx(
            np.sqrt(((a - b) ** 2).sum((1, 2, 3)) / (b**2).sum((1, 2, 3))).mean(),
            rel=1e-3,
            abs=1e-6,
        )

    def model(x):
        return renobench.load_model("run")(torch.tensor(x)).detach().numpy()

    with h5py.File(next(Path("data").glob("*.h5"))) as file:
        x, y = file["test/input"][:], file["test/target"][:]
    assert metrics["test_error"] == ratio(model(x), y)
    rows = rows_of("run/aliasing.csv")
    assert [(row["resolution"], row["spans"]) for row in rows] == [
        ("6", "False"),
        ("9", "True"),
        ("14", "True"),
    ]
    for row in rows:
        output = model(moved(x, n := int(row["resolution"])))
        assert float(row["eps_l2"]) == ratio(moved(output, 9), model(x))
        assert float(row["test_error"]) == ratio(output, moved(y, n))
        assert float(row["out_of_band"]) == ratio(moved(moved(output, 9), n), output)


def test_a_small_fno_learns(cli):
    cli("train data.dim=1 data.n_train=128 trainer.epochs=10 model.width=12 hydra.run.dir=run")
    assert json_of("run/metrics.json")["test_error"] < 0.1


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_generate(cli, dim):
    cli(f"generate {SMALL_DATA} data.dim={dim} 'paths.data=my data (1)'")
    assert sorted(path.suffix for path in Path("my data (1)").glob("b*")) == [".h5", ".png"]


def test_eval_resolution_picks_the_newest_run_of_each_model(cli):
    for name, words in [("old", "seed=1"), ("sno", "model=sno"), ("new", "seed=2")]:
        cli(f"train {SMALL} {words} hydra.run.dir=outputs/{name}")

    def evaluated(words):
        output = cli(f"eval-resolution {words} eval.resolutions=[9,10]")
        table = next(line for line in output.splitlines() if line.startswith("Table:")).split()[1]
        return sorted({Path(row["run"]).name for row in rows_of(table)}), output

    names, output = evaluated("")
    assert names == ["new", "sno"]
    assert "Newest finished fno: outputs/new" in output
    assert evaluated("model=fno")[0] == ["new"]
    assert evaluated("seed=1")[0] == evaluated("runs=outputs/old")[0] == ["old"]
    assert evaluated("runs=outputs")[0] == ["new", "old", "sno"]
    _, output = evaluated("-m model=fno,sno eval.frame=cell_average,fourier")
    assert "fno at 9, 10: The model takes values on a grid" in output
    frames = [row["frame"] for row in rows_of("outputs/sno/aliasing.csv")]
    assert frames == ["cell_average"] * 2 + ["fourier"] * 2 + ["periodic"] * 2


def test_random_pairs_say_that_they_have_no_test_set(cli):
    output = cli(f"run data=random_pairs {SMALL} data.n_val=0 data.n_test=0 hydra.run.dir=run")
    assert "training inputs (no test set)" in output
    assert json_of("run/metrics.json")["test_error"] is None
    assert {(row["inputs"], row["test_error"]) for row in rows_of("run/aliasing.csv")} == {
        ("train", "")
    }


@pytest.mark.parametrize(
    ("words", "label"),
    [
        ("cure=wrapper", "fno (wrapped)"),
        ("model=deeponet", "deeponet (wrapped)"),
        ("model=sno", "sno"),
    ],
)
def test_wrapped_models_are_labelled_and_take_any_frame(cli, words, label):
    cli(f"run {SMALL} {words} eval.frame=fourier eval.resolutions=[9,12] hydra.run.dir=run")
    rows = rows_of("run/aliasing.csv")
    assert {row["model"] for row in rows} == {label}
    assert max(float(row["eps_l2"]) for row in rows) < 1e-5


@pytest.mark.parametrize("group", ["optimizer", "scheduler", "loss", "cure"])
def test_every_option_trains(cli, group):
    cli(f"train -m {SMALL} {group}={','.join(options(group))} hydra.sweep.dir=s")
    errors = {float(row["train_error"]) for row in rows_of("s/report/runs.csv")}
    assert len(errors) >= len(options(group)) - (group == "cure")  # A wrapper trains like none.


@pytest.mark.parametrize("name", options("experiment"))
def test_every_job_of_every_experiment_is_valid(name, cli):
    plan = Request(Composer(), [f"experiment={name}", "seed=0"], multirun=False)
    jobs = plan.jobs()
    assert plan.is_sweep
    assert len(jobs) >= 3
    configs = list(map(plan.composer.config, jobs))
    check_runs(configs)
    assert all(config.data.build(Source).layout().frame.periodic for config in configs)


def test_words_override_an_experiment_and_pick_its_cases():
    words = ["experiment=bregman_depth", "model=bfno", "model.depth=2", "optimizer.lr=0.1,0.2"]
    plan = Request(Composer(), words, multirun=False)
    found = [plan.composer.config(job).flat() for job in plan.jobs()]
    assert [(s["model.beta"], s["model.depth"], s["optimizer.lr"]) for s in found] == [
        (1000, 2, 0.1),
        (1000, 2, 0.2),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train --fast", "--fast"),
        ("train model=fmo", "Unknown model 'fmo'"),
        ("train model.widht=3", "Did you mean model.width?"),
        ("train +model.widht=3", "Did you mean model.width?"),
        ("train +trainer.epoch=3", "Did you mean trainer.epochs?"),
        ("train epochs=3", "Did you mean trainer.epochs?"),
        ("audit audit.args.width=4", "+audit.args.width="),
        ("train fno", "key=value"),
        ("train seed=abc", "seed=abc is not valid"),
        ("train seed=0,1", "Add -m"),
        ("train -m seed=range(0,99999)", "10,000 jobs"),
        ("train -m seed=1,2 eval.frame=periodic,fourier", "same run"),
        ("train model.width=0", "greater than 0"),
        ("train model.width=true", "be a number"),
        ("train trainer.batch_size=-1", "greater than 0"),
        ("train optimizer.lr=nan", "finite"),
        ("train data.dim=4", "less than or equal to 3"),
        ("train model.width=1000000", "too large for memory"),
        ("train data.resolution=10000000", "too large for memory"),
        ("generate data.n_train=100000000000", "too large"),
        ("run eval.resolutions=[10000000]", "too large for memory"),
        ("run eval.resolutions=[0]", "greater than 0"),
        ("run eval.resolutions=[]", "is empty"),
        ("run eval.frame=hexagons", "Unknown frame"),
        ("generate data.resolution=32", "too coarse for the bandlimit 30"),
        ("train data=file", "data.path"),
        ("train model=bfno model.activation=relu", "relu has none"),
        ("train model._target_=os.system", "subclass of Module"),
        ("train device=tpu", "Unknown device"),
        ("train device=cuda:99", "CUDA GPU"),
        ("train paths.outputs=/dev/null/x", "Cannot write"),
        ("generate paths.data=/dev/null/x", "Cannot write"),
        ("train resume=nowhere", "holds no run"),
        ("train --config-dir nowhere", "not a folder"),
        ("train hydra/launcher=submitit_local", "not supported"),
        ("audit hydra/launcher=local", "this machine only"),
        ("eval-resolution", "no finished run"),
        ("eval-resolution runs=nowhere", "no folder"),
        ("report", "no folder"),
    ],
)
def test_bad_input_gets_one_short_line_and_starts_no_run(cli, line, message):
    [error] = cli(line, code=2).splitlines()
    assert message in error
    assert "HYDRA_FULL_ERROR" not in error
    assert not list(Path().rglob("config.yaml"))


def test_a_slurm_launcher_never_runs_here(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "no sbatch" in cli(f"train {SMALL} hydra/launcher=slurm", code=2)


@pytest.mark.parametrize("damage", ["cut", "flip", "foreign"])
def test_a_damaged_checkpoint_is_an_error(cli, damage):
    cli(f"train {SMALL} hydra.run.dir=run")
    path = Path("run/checkpoint.pt")
    content = bytearray(path.read_bytes())
    weights = torch.load(path)["model"]["network.layers.0.affine.spectral.real"].numpy().tobytes()
    content[content.index(weights)] ^= 1
    path.write_bytes(content[:-200] if damage == "cut" else content)
    if damage == "foreign":
        torch.save(torch.nn.Linear(1, 1), path)
    assert "is damaged" in cli("eval-resolution runs=run", code=2)


def test_a_users_own_class_is_swept_from_one_yaml(cli):
    Path("mine/model").mkdir(parents=True)
    Path("own_net.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Sequential):\n"
        "    def __init__(self, in_channels, size: int, last):\n"
        "        super().__init__(nn.Conv2d(in_channels, 1, size, padding='same'), last)\n"
    )
    text = "_target_: own_net.Net\nsize: 1\nlast: {_target_: torch.nn.Identity}\n"
    Path("mine/model/net.yaml").write_text(text)
    line = f"run -m model=net {SMALL_DATA} trainer.epochs=1 --config-dir mine"
    output = cli(f"{line} model.size=1,3")
    assert output.count("not equivalent") == 1
    assert output.count(" equivalent") == 2

    Path("mine/model/net.yaml").write_text(text + "sise: 3\n")
    assert "Unknown key model.sise" in cli(line, code=2)
    Path("mine/model/net.yaml").write_text(text + "\tsize: 3\n")
    assert "not valid YAML" in cli(line, code=2)
    Path("mine/model/fno.yaml").write_text(text)
    assert "clashes" in cli(line, code=2)


def test_the_config_can_be_printed(cli):
    assert yaml.safe_load(cli("train model=cnn --cfg job"))["model"]["kernel_size"] == 5


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ev", "eval-resolution"),
        ("train model=bfno_", "model=bfno_alias_free"),
        ("run -m model.wi", "model.width="),
        ("run --config-dir mine model=ne", "model=net"),
    ],
)
def test_shell_completion(cli, monkeypatch, typed, offered):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/net.yaml").write_text("_target_: own.Net")
    monkeypatch.setenv("COMP_LINE", f"renobench {typed}")
    assert cli("-sc query=bash").split() == [offered]


def test_no_command_replaces_a_file_that_it_did_not_write(cli):
    cli(f"run -m {SMALL} eval.resolutions=[14] model.width=2,3 hydra.sweep.dir=sweep")
    for number, line in enumerate(
        [
            f"run {SMALL} eval.resolutions=[14]",
            "eval-resolution runs=sweep/width-2 eval.resolutions=[14]",
            "audit runs=sweep/width-2 eval.resolutions=[14] audit.worst_case=true",
            "report runs=sweep",
        ]
    ):
        cli(f"{line} hydra.run.dir={number}")
        markers = ("config.yaml", "run.log", "audit.json", "report.html")
        written = [p.name for p in Path(str(number)).glob("[!.]*.*") if p.name not in markers]
        assert len(written) >= 2
        for name in written:
            mine = Path(f"{number}-{name}", name)
            mine.parent.mkdir()
            mine.write_text("mine")
            assert f"such as {name}" in cli(f"{line} hydra.run.dir={mine.parent}", 2)
            assert mine.read_text() == "mine"


def test_an_experiment_without_its_header_is_told_so(cli):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/bare.yaml").write_text("trainer:\n  epochs: 1\n")
    for flags in ("", "--cfg job"):
        assert "@package _global_" in cli(f"train experiment=bare --config-dir mine {flags}", 2)


def test_training_refuses_another_commands_key_in_a_file_too(cli):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/stray.yaml").write_text("# @package _global_\nruns: elsewhere\n")
    assert "takes no runs" in cli(f"train {SMALL} experiment=stray --config-dir mine", 2)


@pytest.mark.parametrize("start", ["", "---\n", "# Mine.\n\n", "\ufeff", "# " + "x" * 600 + "\r\n"])
def test_the_package_line_counts_below_whatever_is_not_content(cli, start):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/few.yaml").write_text(
        f"{start}# @package _global_\ntrainer: {{epochs: 3}}"
    )
    shown = yaml.safe_load(cli("train experiment=few --config-dir mine --cfg job"))
    assert shown["trainer"]["epochs"] == 3


@pytest.mark.parametrize("line", ["train --cfg job", "report runs=run", "-sc install=bash"])
def test_a_command_that_needs_no_torch_does_not_import_it(cli, line):
    cli(f"train {SMALL} hydra.run.dir=run")
    script = (
        f"import sys; from renobench.cli.main import main; assert not main({line.split()});"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
