import shutil
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import rows_of

from renobench.experiment.records import record_of
from renobench.report.aliasing import aliasing_figure, by_run
from renobench.report.comparisons import error_against
from renobench.report.summary import Record, groups_of
from renobench.runs.folder import TRAINING_KEYS, Run, find_runs
from renobench.runs.rows import Row, read_rows, write_rows
from renobench.support import storage
from renobench.support.csv_files import write_csv
from renobench.support.figures import pens
from renobench.support.tables import Table

HOSTILE = "=<script>&$x_{1}$|[red]\x1b%"


def stored(name, error=0.1, state="finished", model="fno", seed=0, data="d-1", cure=None, **keys):
    """A run folder with made-up results, as input to the report."""
    run = Run(Path("s", name))
    run.prepare(
        {key: {"name": "any"} for key in TRAINING_KEYS}
        | {"seed": seed, "model": {"name": model, **keys}, "data": {"name": data}}
        | {"cure": {"name": "none", "wrap": False, "penalty": 0, "scales": []} | (cure or {})}
    )
    if state != "pending":
        storage.write_json(run.status_file, {"state": state, "cause": HOSTILE, "host": "elsewhere"})
    metrics = {"data": data, "frame": "periodic", "axes": [], "train_error": 0.01}
    if state == "finished":
        storage.write_json(run.metrics_file, metrics | {"test_error": error})
    write_csv(run.history_file, ["epoch", "train_loss"], [{"epoch": 1, "train_loss": error}])
    shared = {"run": str(run.folder), "model": model, "data": data, "inputs": "test"}
    shared |= {"frame": "periodic", "train_resolution": 9, "tolerance": 1e-5, "spans": True}
    run.add_rows(
        [
            Row(
                **shared,
                resolution=n,
                shape=str(n),
                is_training_frame=n == 9,
                eps_l2=eps,
                eps_varying=eps,
                test_error=error,
            )
            for n, eps in ((9, 0.0), (12, error / 10))
        ]
    )
    return run


def test_groups_over_the_finished_seeds_of_a_partial_sweep(cli):
    for seed, error in enumerate([0.1, 0.2, 0.6]):
        stored(f"a{seed}", error, seed=seed, width=4, depth=2)
    stored("again", 0.6, seed=2, width=4, depth=2)
    for seed, state in enumerate(["finished", "running", "failed", "pending"]):
        stored(f"b{seed}", 0.05 + seed, state, seed=seed, width=8, depth=2)
    stored("c", model="cnn", width=16, depth=5)
    stored("d", seed=9, width=8, depth=2).metrics_file.write_text("{")
    output = cli("report runs=s")
    assert "10 runs: 6 finished, 1 running, 1 failed, 1 pending, 1 damaged" in output
    assert "30.00 ± 26.46%" in output
    assert "1/5" in output
    summary = [r for r in rows_of("s/report/summary.csv") if r["measure"] == "test_error"]
    assert [(r["model"], r["model.width"], r["count"]) for r in summary] == [
        ("cnn", "16", "1"),
        ("fno", "4", "3"),
        ("fno", "8", "1"),
    ]
    assert "model.depth" not in summary[0]  # It follows from the model.
    assert float(summary[1]["deviation"]) == pytest.approx(statistics.stdev([0.1, 0.2, 0.6]))
    figures = {"aliasing", "error_vs_eps", "learning_curves", "error_vs_model_width"}
    for suffix in ("png", "pdf"):
        assert {path.stem for path in Path("s/report").glob(f"*.{suffix}")} == figures
    page = Path("s/report/report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 4


def test_the_plotted_points_are_the_means(cli):
    for seed, width, error in [(0, 4, 0.1), (1, 4, 0.3), (0, 8, 0.05)]:
        stored(f"{width}-{seed}", error, seed=seed, width=width)
    groups = groups_of([Record.read(record_of(run)) for run in find_runs(Path("s"))])
    line = error_against(groups, "model.width").axes[0].lines[0]
    assert line.get_xydata().ravel() == pytest.approx([4, 0.2, 8, 0.05])


def test_runs_on_different_data_never_share_a_panel(cli):
    rows = stored("a", data="one").rows() + stored("b", model="cnn", data="two").rows()
    panels = aliasing_figure(by_run(rows)).axes[::2]
    assert [ax.get_title("left").split()[0] for ax in panels] == ["one", "two"]
    assert [ax.get_legend_handles_labels()[1][0].strip() for ax in panels] == ["fno", "cnn"]
    assert all(len(ax.get_legend_handles_labels()[1]) == 4 for ax in panels)


def test_users_text_stays_text_everywhere(cli):
    run = stored("a", model=HOSTILE, note=HOSTILE)
    stored("b", state="failed", model=HOSTILE, note="other")
    output = cli("report runs=s")
    assert "[red]\\x1b" in output
    assert "\x1b" not in output
    assert "<script>" not in Path("s/report/report.html").read_text()
    assert rows_of("s/report/runs.csv")[0]["model"] == f"'{HOSTILE}"
    assert run.rows()[0].model == HOSTILE


def test_markdown_and_latex_escape_their_signs():
    table = Table(["a_b", "ε"], [["x|y & 5%", "1.5e-03 ± 2"]], "t")
    assert r"| x\|y \& 5% | 1.5e-03 ± 2 |" in table.markdown()
    assert r"x\textbar{}y \& 5\% & $1.5\times10^{-3}$ $\pm$ 2 \\" in table.latex()


def test_rows_survive_their_file(cli):
    rows = stored("a", error=1 / 3).rows()
    write_rows(Path("copy.csv"), rows)
    assert read_rows(Path("copy.csv")) == rows
    assert rows[0].test_error == 1 / 3


def test_a_report_needs_no_torch(cli):
    stored("a")
    script = (
        "import sys; from renobench.cli.main import main;"
        "assert main(['report', 'runs=s']) == 0 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_new_report_removes_its_own_stale_figures_and_no_others(cli):
    stored("a", width=4), stored("b", width=8)
    cli("report runs=s hydra.run.dir=paper")
    assert Path("paper/error_vs_model_width.pdf").exists()
    Path("paper/error_vs_time.pdf").write_text("mine")
    shutil.copy("paper/error_vs_eps.png", "paper/error_vs_time.png")
    cli("report runs=s/a hydra.run.dir=paper")
    left = {path.stem for path in Path("paper").glob("error_vs_*")}
    assert left == {"error_vs_eps", "error_vs_time"}
    assert Path("paper/error_vs_time.pdf").read_text() == "mine"


def test_the_spellings_of_a_number_are_one_setting(cli):
    for seed, beta in enumerate([4, 4.0, "4", "4e0"]):
        stored(f"a{seed}", seed=seed, beta=beta)
    stored("b", beta="4.5")
    groups = groups_of([Record.read(record_of(run)) for run in find_runs(Path("s"))])
    assert [(g.varied["model.beta"], len(g.finished)) for g in groups] == [(4, 4), (4.5, 1)]
    assert "4 runs" in cli("report runs=s model.beta=4")


def test_models_are_compared_on_the_resolutions_that_all_have(cli):
    cnn, _, fine = stored("a", model="cnn"), stored("b"), stored("c", error=0, model="sno")
    for run in (cnn, fine):
        run.add_rows([replace(run.rows()[1], resolution=99, eps_l2=0.7, eps_varying=0.7)])
    assert "that all runs have: [9, 12]" in " ".join(cli("report runs=s").split())
    groups = groups_of([Record.read(record_of(run)) for run in find_runs(Path("s"))])
    assert [g.spreads["largest_eps"].mean for g in groups] == [0.01, 0.01, 0]
    assert {g.verdict for g in groups} == {"not equivalent"}
    lone = stored("d", model="unet")
    write_rows(lone.aliasing_file, [replace(lone.rows()[1], resolution=40)])
    assert "no spanning resolution in common" in " ".join(cli("report runs=s").split())
    groups = groups_of([Record.read(record_of(run)) for run in find_runs(Path("s"))])
    assert [g.spreads["largest_eps"].mean for g in groups] == [0.7, 0.01, 0.7, 0.01]
    assert "takes no eval.resolutions" in cli("report runs=s eval.resolutions=[9]", 2)


def text_of(cli):
    cli("report runs=s")
    return Path("s/report/summary.md").read_text(encoding="utf-8").replace("\\", "")


def test_each_kind_of_frame_has_a_table_of_its_own(cli):
    good, other = stored("a", error=0), stored("b", model="cnn")
    good.add_rows([replace(good.rows()[1], frame="cell_average", eps_l2=0.05, eps_varying=0.05)])
    write_rows(other.aliasing_file, [replace(r, frame="cell_average") for r in other.rows()])
    main, further = text_of(cli).split("**d-1: cell_average frame")
    assert "(periodic frame)" in main
    assert (main.count("| equivalent"), main.count("not equivalent")) == (1, 0)
    assert "| 5.0e-02 | – | not equivalent" in further
    assert "| 1.0e-02 | – | not equivalent" in further


def test_grids_on_which_a_model_failed_are_named(cli):
    for width in range(5):
        run = stored(f"a{width}", width=width)
        failed = {"resolution": 40, "eps_l2": None, "eps_varying": None, "reason": "too fine"}
        run.add_rows([replace(run.rows()[1], **failed)])
    assert "fno, width=2 and 2 more at 40: too fine" in text_of(cli)


def test_cures_of_different_strength_are_not_taken_for_seeds(cli):
    stored("a", cure={"name": "penalty", "penalty": 1}), stored("b", cure={"penalty": 30})
    labels = {
        group.label()
        for group in groups_of([Record.read(record_of(r)) for r in find_runs(Path("s"))])
    }
    assert labels == {"fno + penalty, penalty=1", "fno + penalty, penalty=30"}


def test_a_repeat_of_a_seed_does_not_hide_the_evaluated_run(cli):
    _, _, last = stored("a"), stored("b"), stored("c")
    write_rows(last.aliasing_file, [replace(r, data="other") for r in 2 * last.rows()])
    text = text_of(cli)
    assert "not equivalent" in text.partition("**other")[0]
    assert "counts once" in text
    assert [row["largest_eps"] for row in rows_of("s/report/runs.csv")] == ["0.01", "0.01", ""]


def test_seeds_without_a_grid_in_common_have_a_line_each(cli):
    a, b = stored("a").rows(), stored("b", seed=1).rows()
    rows = [*a, *(replace(row, resolution=row.resolution + 1) for row in b)]
    lines = aliasing_figure({"fno": rows}).axes[0].lines[:2]
    assert [line.get_xdata().tolist() for line in lines] == [[9, 12], [10, 13]]


def test_no_two_labels_look_alike():
    assert len({tuple(look.values()) for look in pens(map(str, range(100))).values()}) == 100
