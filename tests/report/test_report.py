import math
import shutil
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import SMALL, rows_of

from renobench.report import pictures, sweep
from renobench.report.aliasing import aliasing_figure, paper_figure
from renobench.report.comparisons import (
    error_against,
    error_against_eps,
    learning_curves,
    weight_histograms,
)
from renobench.report.evaluations import evaluations
from renobench.report.record import Record
from renobench.report.summary import summarise
from renobench.report.verdicts import verdict_tables
from renobench.runs.metrics import Metrics, Weights
from renobench.runs.rows import Row
from renobench.support.errors import UserError
from renobench.support.terminal import console

HOSTILE = "=<script>&$x_{1}$|[red]\x1b%"
STORED = Path(__file__).parents[1] / "stored/v1/runs"


def record(name, error=0.1, state="finished", model="fno", seed=0, data="d-1", cure=None, **keys):
    """A run with made-up results, whose ε at resolution 12 is a tenth of its error."""
    settings = {"seed": seed, "model.name": model, "data.name": data}
    settings |= {f"model.{key}": value for key, value in keys.items()}
    settings |= {f"cure.{k}": v for k, v in ({"name": "none", "penalty": 0} | (cure or {})).items()}
    history = pd.DataFrame({"epoch": [1], "train_loss": [error]})
    run = Record(
        folder=Path("s", name),
        state=state,
        cause=HOSTILE,
        label=model,
        settings=settings,
        history=lambda: history,
    )
    if state != "finished":
        return run
    shared = {"run": str(run.folder), "model": model, "data": data, "inputs": "test"}
    shared |= {"frame": "periodic", "train_resolution": 9, "tolerance": 1e-5, "spans": True}
    shared |= {"test_error": error, "eps_l2": 1e-9}
    rows = [
        Row(**shared, resolution=n, shape=str(n), is_training_frame=n == 9, eps_varying=eps)
        for n, eps in ((9, 0.0), (12, error / 10))
    ]
    metrics = Metrics(data=data, frame="periodic", train_error=error / 5, test_error=error)
    return replace(run, metrics=metrics, rows=rows)


def with_row(run, **fields):
    return replace(run, rows=[*run.rows, replace(run.rows[1], **fields)])


def all_rows(run, **fields):
    return replace(run, rows=[replace(row, **fields) for row in run.rows])


def measured(run, **fields):
    return replace(run, metrics=replace(run.metrics, **fields))


def figure_of(rows):
    return aliasing_figure(evaluations(rows).assign(label=lambda table: table.model))


def written(name):
    return Path("s/report", name).read_text(encoding="utf-8")


@pytest.fixture
def drawn(tmp_path, monkeypatch, capsys):
    """Write the report of some records, and give what it prints on one line."""
    monkeypatch.chdir(tmp_path)

    def report(*records, tolerance=None, notes=()):
        sweep.write_report(records, Path("s"), Path("s/report"), tolerance, notes)
        return " ".join(capsys.readouterr().out.split())

    return report


@pytest.fixture
def report(drawn, monkeypatch):
    """The same without figures, which take most of the time."""
    monkeypatch.setattr(sweep, "_figures", lambda summary: [])
    return drawn


def test_groups_over_the_finished_seeds_of_a_partial_sweep(drawn):
    runs = [record(f"a{i}", e, seed=i, width=4, depth=2) for i, e in enumerate([0.1, 0.2, 0.6])]
    runs.append(record("again", 0.6, seed=2, width=4, depth=2))
    for seed, state in enumerate(["finished", "running", "failed", "pending", "damaged"]):
        runs.append(record(f"b{seed}", 0.05, state, seed=seed, width=8, depth=2))
    runs.append(record("c", model="cnn", width=16, depth=5))
    output = drawn(*runs, Record(folder=Path("s/d"), state="damaged", cause="no settings"))
    assert "11 runs: 6 finished, 2 damaged, 1 running, 1 failed, 1 pending" in output
    assert "Damaged: s/d: no settings" in output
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
    assert [row["seed"] for row in rows_of("s/report/runs.csv")][-3:] == ["4", "0", ""]
    figures = {"aliasing", "error_vs_eps", "learning_curves", "error_vs_model_width"}
    for suffix in ("png", "pdf"):
        assert {path.stem for path in Path("s/report").glob(f"*.{suffix}")} == figures
    page = written("report.html")
    assert page.count('src="data:image/png') == page.count("src=") == 4
    assert "<td>d</td><td>damaged</td><td>no settings</td>" in page


def test_a_sweep_without_results_has_a_report(drawn):
    waiting = replace(record("a", state="pending"), history=pd.DataFrame)
    assert "fno 0/1 – – –" in drawn(waiting)
    assert "fno 1 10.00% – –" in drawn(replace(record("a"), rows=[]))
    assert "1 run: 1 damaged" in drawn(Record(folder=Path("s/a"), state="damaged"))
    assert not [*Path("s/report").glob("*.p*"), *Path("s/report").glob("summary.csv")]


def test_the_plotted_points_are_the_means():
    cases = [(0, 4, 0.1), (1, 4, 0.3), (0, 8, 0.05)]
    summary = summarise([record(f"{w}-{s}", error, seed=s, width=w) for s, w, error in cases])
    line = error_against(summary, "model.width").axes[0].lines[0]
    assert line.get_xydata().ravel() == pytest.approx([4, 0.2, 8, 0.05])
    curves = learning_curves(summary).axes[0].lines
    assert [line.get_ydata()[0] for line in curves] == pytest.approx([0.2, 0.05])


def test_many_lines_give_way_to_each_models_lowest():
    runs = [record(f"{w}-{d}", (w + d) / 100, width=w, depth=d) for w in (2, 16) for d in range(7)]
    [ax] = error_against(summarise(runs), "model.width").axes
    assert ax.get_title("left").endswith("lowest over model.depth")
    assert ax.lines[0].get_xydata().ravel() == pytest.approx([2, 0.02, 16, 0.16])


def test_a_swept_data_setting_has_one_curve_across_its_data_sets():
    runs = [measured(record(f"a{n}", 1 / n), data=f"d-{n}") for n in (16, 4)]
    runs = [
        replace(r, settings=r.settings | {"data.n_train": int(r.folder.name[1:])}) for r in runs
    ]
    summary = summarise(runs)
    assert list(summary.groups.table) == ["d-1, n_train=4", "d-1, n_train=16"]
    [ax] = error_against(summary, "data.n_train").axes
    assert ax.lines[0].get_xydata().ravel() == pytest.approx([4, 1 / 4, 16, 1 / 16])


def test_weights_are_those_of_the_best_setting_at_each_depth():
    def run(depth, width, scale):
        weights = Weights((-1, 1), (0.5, 0.5), (0, 1), (0, scale))
        return measured(
            record(f"{depth}-{width}", 1 / width, depth=depth, width=width), weights=weights
        )

    summary = summarise([run(2, 4, 9), run(2, 8, 0.1), run(3, 4, 9)])
    titles = [
        ax.get_title().split(" by")[0] for ax in weight_histograms(summary, summary.runs).axes
    ]
    assert titles == ["fno, depth=2\nLaplace", "fno, depth=3\nGaussian"]


def test_runs_on_different_data_never_share_a_panel():
    rows = [*record("a", data="one").rows, *record("b", model="cnn", data="two").rows]
    panels = figure_of(rows).axes[::2]
    assert [ax.get_title("left").split()[0] for ax in panels] == ["one", "two"]
    assert [ax.get_legend_handles_labels()[1][0].strip() for ax in panels] == ["fno", "cnn"]
    assert all(len(ax.get_legend_handles_labels()[1]) == 4 for ax in panels)


def test_users_text_stays_text_everywhere(drawn):
    output = drawn(
        record("a", model=HOSTILE, note=HOSTILE),
        record("b", state="failed", model=HOSTILE, note="other"),
    )
    assert "[red]\\x1b" in output
    assert "\x1b" not in output
    assert "<script>" not in written("report.html")
    assert rows_of("s/report/runs.csv")[0]["model"] == f"'{HOSTILE}"


def test_notes_open_the_page_and_the_markdown_as_text(report):
    report(record("a"), notes=["renobench train <b>n_train=[4]"])
    assert written("summary.md").startswith(r"renobench train \<b\>n\_train=\[4\]" + "\n\n**")
    assert "renobench train &lt;b&gt;n_train=[4]" in written("report.html")


def test_latex_tells_numbers_from_text_by_their_type(report):
    report(record("a", model="run 1e-3", decay=1e-5), record("b", model="run 1e-3", decay="1e-4"))
    assert r"run 1e-3 {*} & $1\times10^{-5}$ & 1 & 2.00\% & 10.00\%" in written("summary.tex")
    assert r"& $1.0\times10^{-2}$ &" in written("summary.tex")
    assert "run 1e-3 & 1e-4 & 1" in written("summary.tex")


def test_a_report_needs_no_torch_and_help_no_pandas(cli):
    shutil.copytree(STORED, "s")
    script = (
        "import sys; from renobench.cli.main import main;"
        "import renobench.report.offsets, renobench.support.figures, renobench.support.tables;"
        "assert main(['--help']) == 0 and 'pandas' not in sys.modules;"
        "assert main(['report', 'runs=s']) == 0 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_new_report_removes_its_own_stale_figures_and_no_others(drawn):
    drawn(record("a", width=4), record("b", width=8))
    assert Path("s/report/error_vs_model_width.pdf").exists()
    Path("s/report/error_vs_time.pdf").write_text("mine")
    shutil.copy("s/report/error_vs_eps.png", "s/report/error_vs_time.png")
    drawn(record("a", width=4))
    left = {path.stem for path in Path("s/report").glob("error_vs_*")}
    assert left == {"error_vs_eps", "error_vs_time"}
    assert written("error_vs_time.pdf") == "mine"


@pytest.mark.parametrize("largest", ["aliasing.png", "report.html"])
def test_a_full_disk_leaves_the_old_report_whole(cli, spawn, largest):
    resource = pytest.importorskip("resource")
    shutil.copytree(STORED, "s")
    cli("report runs=s")
    before = {path: path.read_bytes() for path in Path("s/report").iterdir()}
    limit = len(before[Path("s/report", largest)]) * 3 // 4
    process = spawn(
        "report runs=s tolerance=0.5",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    [line] = process.stdout.read().splitlines()
    assert process.wait() == 2
    assert "s/report: File too large" in line
    assert {path: path.read_bytes() for path in Path("s/report").iterdir()} == before


def test_the_spellings_of_a_number_are_one_setting(cli, report):
    for seed, beta in enumerate(["4", "4.0", "'\"4\"'", "4e0", "4.5"]):
        cli(f"train {SMALL} model=bfno model.beta={beta} seed={seed} hydra.run.dir=s/{seed}")
    cli("report runs=s")
    lines = [row for row in rows_of("s/report/summary.csv") if row["measure"] == "test_error"]
    assert [(row["model.beta"], row["count"]) for row in lines] == [("4", "4"), ("4.5", "1")]
    assert "4 runs" in cli("report runs=s model.beta=4")
    assert "takes no eval.resolutions" in cli("report runs=s eval.resolutions=[9]", 2)


def test_models_are_compared_on_the_resolutions_that_all_have(report):
    cnn, sno = record("a", model="cnn"), record("c", error=0, model="sno")
    runs = [record("b"), *(with_row(run, resolution=99, eps_varying=0.7) for run in (cnn, sno))]
    assert "that all runs have: [9, 12]" in report(*runs)
    groups = summarise(runs).groups
    assert list(groups.largest_eps) == [0.01, 0.01, 0]
    assert set(groups.verdict) == {"not equivalent"}
    lone = record("d", model="unet")
    runs.append(replace(lone, rows=[replace(lone.rows[1], resolution=40)]))
    assert "no spanning resolution in common" in report(*runs)
    assert list(summarise(runs).groups.largest_eps) == [0.7, 0.01, 0.7, 0.01]


def test_the_headline_eps_is_the_verdicts(report):
    run = all_rows(record("a"), eps_l1=0.25)  # Its eps_l2 is far within the tolerance.
    assert "1.0e-02 – not equivalent" in report(run)
    assert rows_of("s/report/runs.csv")[0]["largest_eps"] == "0.01"
    assert verdict_tables(run.rows, [run])[0].rows[0][2] == "1.0e-02"
    assert list(figure_of(run.rows).axes[0].lines[0].get_ydata()) == [0, 0.01]
    assert list(error_against_eps(summarise([run])).axes[0].lines[0].get_xdata()) == [0.01]
    paper = paper_figure(evaluations(run.rows).assign(label="fno"))
    assert list(paper.axes[0].lines[0].get_ydata()) == [25, 25]


@pytest.mark.parametrize("fault", [{"resolution": 12}, {"resolution": 99}])
def test_a_mean_within_tolerance_never_stands_beside_a_fault(report, fault):
    runs = record("a", 0), with_row(record("b", 0, seed=1), eps_varying=1.5e-5, **fault)
    output = report(*runs)
    assert "1.5e-05 – not equivalent" in output
    assert "fno: ε is that of the worst seed" in output
    assert list(error_against_eps(summarise(runs)).axes[0].lines[0].get_xdata()) == [1.5e-5]
    assert figure_of([row for run in runs for row in run.rows]).axes[0].dataLim.y1 == pytest.approx(
        1.5e-5
    )


def offset(run):
    run = measured(run, test_error_varying=0.4)
    return all_rows(run, test_error_varying=0.4, shift_error=1e-8, shift_error_varying=1e-3)


def test_an_offset_hides_no_error(report):
    run = offset(record("a", 4e-7, width=4))
    output = report(run)
    assert "seeds test error / variation largest ε shift error / variation" in output
    assert "40.00% 4.0e-08 1.0e-03" in output
    assert verdict_tables(run.rows, [run])[0].rows[0][1:4] == ["40.00%", "4.0e-08", "1.0e-03"]
    assert verdict_tables(run.rows[1:], [run])[0].rows[0][1] == "40.00%"
    history = {"epoch": [1], "train_loss": [1], "test_error": [4e-7], "test_error_varying": [0.4]}
    runs = [offset(record(f"a{width}", 4e-7, width=width)) for width in (4, 8)]
    summary = summarise([replace(run, history=lambda: pd.DataFrame(history)) for run in runs])
    figures = error_against_eps(summary), error_against(summary, "model.width")
    for figure in (*figures, learning_curves(summary), figure_of(run.rows)):
        assert figure.axes[-1].get_ylabel().startswith("test error / variation")
        assert set(figure.axes[-1].lines[0].get_ydata()) == {0.4}
    assert "/ variation" not in report(measured(record("a", 0.15), test_error_varying=0.4))


def test_older_runs_keep_their_error_beside_an_offset(report):
    output = report(offset(record("a", 4e-7)), record("b", 2e-7, model="cnn"))
    assert "cnn 1 2.0e-05% –" in output
    assert "fno 1 4.0e-05% 40.00%" in output


def test_each_channel_has_its_error(report):
    errors = [(0.01, 0.9), (0.03, 1.1)]
    report(
        *(measured(record(f"a{i}", seed=i), test_error_by_channel=e) for i, e in enumerate(errors))
    )
    assert "| fno | 2.00 ± 1.41% | 100.00 ± 14.14% |" in written("summary.md")
    assert "100.00 ± 14.14%" in written("report.html")
    assert [row["test_error_channel_1"] for row in rows_of("s/report/runs.csv")] == ["0.9", "1.1"]
    means = {row["measure"]: row["mean"] for row in rows_of("s/report/summary.csv")}
    assert float(means["test_error_channel_0"]) == pytest.approx(0.02)


def test_an_offset_hides_no_channels_error(report):
    errors = {"test_error_by_channel": (1e-5, 0.1), "test_error_varying_by_channel": (0.9, 0.2)}
    output = report(measured(record("a"), **errors))
    assert "model channel 0 / variation channel 1" in output
    assert "fno 90.00% 10.00%" in output
    assert rows_of("s/report/runs.csv")[0]["test_error_varying_channel_1"] == "0.2"


def test_an_offset_does_not_hide_the_error_that_chooses(report):
    runs = [
        measured(record(f"w{n}", width=n), val_error=n * 1e-5, val_error_varying=n / 10)
        for n in (2, 4)
    ]
    assert "fno * 2 1 0.0020% 20.00%" in report(*runs)


def test_a_test_error_with_copies_of_training_samples_is_named(report):
    assert "samples that also train" in report(all_rows(record("a"), data="d-2"))
    assert "also train" not in report(all_rows(record("a"), data="d-2", inputs="more.h5"))


def test_an_older_test_error_gives_way_once_all_seeds_are_measured_again():
    old = [record(f"a{seed}", 0.02, seed=seed) for seed in range(2)]
    again = [all_rows(run, test_error=0.7, test_error_varying=0.8) for run in old]
    assert list(summarise([again[0], old[1]]).groups.test_error) == [0.02]
    groups = summarise(again).groups
    assert [*groups.test_error, *groups.test_error_varying] == [0.7, 0.8]


@pytest.mark.parametrize(
    ("channels", "groups", "lines"),
    [([0.3], {"fno": 0.2}, 1), ([0.3, 0.3], {"fno": 0.3, "fno (raw units)": 0.1}, 2)],
)
def test_runs_in_raw_units_group_only_where_there_is_one_channel(channels, groups, lines):
    new = all_rows(record("b", 0.3, seed=1), test_error_varying=0.3)
    summary = summarise([record("a", 0.1), measured(new, test_error_by_channel=channels)])
    assert summary.groups.set_index("model").test_error.to_dict() == pytest.approx(groups)
    ax = aliasing_figure(summary.rows.assign(label="fno")).axes[1]
    assert ax.get_legend_handles_labels()[1].count(" fno") == lines


def test_an_old_run_that_was_evaluated_again_lends_no_mean_its_other_units():
    old = all_rows(record("a"), shift_error=0.1)
    again = all_rows(record("b", seed=1), shift_error=0.5, shift_error_varying=0.5)
    assert list(summarise([old, again]).groups.shift_error) == [0.5]


def coded(run, code):
    return all_rows(measured(run, code=code), code=code)


def test_runs_of_different_code_are_not_seeds(report):
    runs = [
        coded(record(f"a{seed}", 0.1 + seed, seed=seed), code) for seed, code in enumerate("xxy")
    ]
    output = report(*runs)
    assert "fno (code x) 2 60.00 ±" in output
    assert "fno (code y) 1 210.00%" in output


def test_rows_of_edited_code_have_a_table_and_a_panel_of_their_own(report):
    run = with_row(coded(record("a", 0), "x"), code="y", eps_varying=0.5)
    main, edited = report(run).split("other code than recorded at training", 1)
    assert "0.0e+00 – equivalent" in main
    assert "5.0e-01 – not equivalent" in edited
    assert "fno (code y): trained with code x" in edited
    panels = aliasing_figure(summarise([run]).rows.assign(label="fno")).axes[::2]
    assert [max(ax.lines[0].get_ydata()) for ax in panels] == [0, 0.5]


def test_runs_with_no_recorded_code_compare_if_one_code_evaluated_them(report):
    first = all_rows(record("a"), code="x")
    assert "2.0e-02 ± 1e-02" in report(first, all_rows(record("b", 0.3, seed=1), code="x"))
    assert "trained with unrecorded code" in report(first, all_rows(record("b", seed=1), code="y"))


def test_the_stored_tolerance_holds_unless_another_is_given(report):
    loose, elsewhere = all_rows(record("a"), tolerance=0.1), record("b", data="other")
    assert report(loose, elsewhere).count("not equivalent") == 1
    visible = [line for line in written("summary.tex").splitlines() if not line.startswith("%")]
    limits = [line.rpartition(r"$\leq$ ")[2] for line in visible if "Equivalence" in line]
    assert limits == [r"0.1.} \\", r"1e-05.} \\"]
    assert report(loose, elsewhere, tolerance=0.001).count("ε ≤ 0.001") == 2
    assert {row["tolerance"] for row in rows_of("s/report/aliasing.csv")} == {"0.001"}


def test_a_table_takes_the_strictest_of_its_tolerances(report):
    runs = all_rows(record("a"), tolerance=0.1), all_rows(record("b", model="cnn"), tolerance=0.001)
    table, _ = verdict_tables([row for run in runs for row in run.rows], runs)
    for text in (report(*runs), table.markdown()):
        assert text.count("not equivalent") == 2
        assert "ε ≤ 0.001" in text
        assert "strictest stored tolerance; the loosest is 0.1" in text


def test_each_kind_of_frame_has_a_table_of_its_own(report):
    good = with_row(record("a", error=0), frame="cell_average", eps_varying=0.05)
    report(good, all_rows(record("b", model="cnn"), frame="cell_average"))
    main, further = written("summary.md").split("**d-1: cell\\_average frame", 1)
    assert "(periodic frame)" in main
    assert (main.count("| equivalent"), main.count("not equivalent")) == (1, 0)
    assert "| 5.0e-02 | – | not equivalent" in further
    assert "| 1.0e-02 | – | not equivalent" in further


def test_grids_on_which_a_model_failed_are_named(report):
    failed = {"resolution": 40, "eps_l2": None, "eps_varying": None, "reason": "too fine"}
    runs = [with_row(record(f"a{width}", width=width), **failed) for width in range(5)]
    assert "fno, width=2 and 2 more at 40: too fine" in report(*runs)


def test_cures_of_different_strength_are_not_taken_for_seeds():
    runs = record("a", cure={"name": "penalty", "penalty": 1}), record("b", cure={"penalty": 30})
    assert set(summarise(runs).groups.label) == {"fno, penalty=1", "fno, penalty=30"}


def test_a_repeat_of_a_seed_does_not_hide_the_evaluated_run(report):
    text = report(
        record("a"), record("b"), all_rows(with_row(record("c"), resolution=13), data="other")
    )
    assert "not equivalent" in text.partition("other:")[0]
    assert "counts once" in text
    assert [row["largest_eps"] for row in rows_of("s/report/runs.csv")] == ["0.01", "0.01", ""]


def test_seeds_without_a_grid_in_common_have_a_line_each():
    a, b = record("a").rows, record("b", seed=1).rows
    rows = [*a, *(replace(row, resolution=row.resolution + 1) for row in b)]
    lines = figure_of(rows).axes[0].lines[:2]
    assert [line.get_xdata().tolist() for line in lines] == [[9, 12], [10, 13]]


def test_an_unreadable_history_is_named_and_stops_nothing(capsys):
    def history():
        raise UserError("history.csv is not UTF-8 text.")

    figure = learning_curves(
        summarise([replace(record("a"), history=history), record("b", seed=1)])
    )
    assert list(figure.axes[0].lines[0].get_ydata()) == [0.1]
    assert "history.csv is not UTF-8" in capsys.readouterr().out


def validated(run, error):
    return measured(run, val_error=error)


def misleading_sweep(criterion):
    """The test error falls with the depth, and the `criterion` is lowest at depth 2."""
    runs = []
    for width in (2, 16):
        for depth in range(7):
            run = record(f"{width}-{depth}", (20 - depth) / 100, width=width, depth=depth)
            weights = Weights((-1, 1), (0.5, 0.5), (0, 1), (0, 0.1 if depth == 2 else 9))
            runs.append(measured(run, weights=weights, **{criterion: abs(depth - 2) + 1 / width}))
    return runs


@pytest.mark.parametrize(
    ("criterion", "name"), [("val_error", "validation error"), ("train_error", "training error")]
)
def test_the_test_error_chooses_nothing(report, criterion, name):
    runs = misleading_sweep(criterion)
    output, summary = report(*runs), summarise(runs)
    assert f"{name} test error" in output
    assert output.count("fno *") == 1
    assert "fno * 16 2 1 6.25% 18.00%" in output
    assert f"best setting, by {name}" in output
    assert f"1 of 14 settings: each model's best by {name}" in output
    assert "fno, width=16, depth=2 & 18.00" in written("resolutions.tex")
    [ax] = error_against(summary, "model.width").axes
    assert ax.lines[0].get_xydata().ravel() == pytest.approx([2, 0.18, 16, 0.18])
    assert name in ax.get_title("left")
    [ax] = error_against_eps(summary).axes
    assert min(line.get_ydata()[0] for line in ax.lines) == pytest.approx(0.16)
    renamed = [replace(run, settings=dict(run.settings)) for run in runs]
    for run in renamed:  # The figure of the weights would keep the depths apart.
        run.settings["model.layers"] = run.settings.pop("model.depth")
    summary = summarise(renamed)
    figure = weight_histograms(summary, summary.runs)
    assert "Laplace" in figure.axes[0].get_title()
    assert name in figure.get_suptitle()


def test_a_setting_without_a_validation_error_is_not_the_best(report):
    assert "fno * 8" in report(record("a", 0.01, width=4), validated(record("b", width=8), 0.5))
    assert [row["val_error"] for row in rows_of("s/report/runs.csv")] == ["", "0.5"]


def test_a_long_table_shows_the_best_setting_and_a_panel_every_model(report):
    runs = [validated(record(f"a{width}", width=width), 1 / width) for width in range(1, 46)]
    runs.append(validated(record("b", model="sno", width=1), 5))
    output = report(*runs)
    assert "fno * 45" in output
    assert "5 more rows" in output
    labels = error_against_eps(summarise(runs)).axes[0].get_legend_handles_labels()[1]
    assert labels[8:10] == [" fno, width=45", " sno, width=1"]


@pytest.mark.parametrize(
    ("errors", "name"),
    [
        ({"val_error": [0.4, 0.3], "test_error": [None, 0.9]}, "validation error"),
        ({"test_error": [0.4, 0.3]}, "test error"),
    ],
)
def test_learning_curves_show_validation_or_else_an_older_runs_tests(monkeypatch, errors, name):
    history = pd.DataFrame({"epoch": [1, 2], "train_loss": [2, 1], **errors})
    [ax] = learning_curves(summarise([replace(record("a"), history=lambda: history)])).axes
    assert ax.get_ylabel().startswith(name)
    assert list(ax.lines[0].get_ydata()) == [0.4, 0.3]
    figures = []
    monkeypatch.setattr(pictures, "save", lambda figure, path: figures.append(figure))
    pictures.draw_learning_curve(Path(), "", [dict(row.dropna()) for _, row in history.iterrows()])
    line = figures[0].axes[0].lines[1]
    assert (line.get_label(), list(line.get_ydata())) == (name, [0.4, 0.3])


def test_the_standard_error_does_not_shrink_with_seeds(report):
    runs = [
        measured(record(f"a{seed}", 0.1 + seed / 10, seed=seed), test_error_se=se, test_samples=512)
        for seed, se in enumerate([0.01, 0.02, 0.03])
    ]
    output = report(*runs)
    assert "20.00 ± 10.00% 2.00%" in output
    assert "SE: standard error over the 512 test samples" in output
    assert r"20.00 $\pm$ 10.00\% & 2.00\%" in written("summary.tex")
    [line] = [row for row in rows_of("s/report/summary.csv") if row["measure"] == "test_error"]
    assert [float(line[key]) for key in ("deviation", "standard_error")] == pytest.approx(
        [0.1, 0.02]
    )
    assert verdict_tables(runs[0].rows, runs)[0].rows[0][1:3] == ["10.00%", "1.00%"]
    elsewhere = all_rows(runs[0], data="other", inputs="other.h5")
    assert "SE" not in verdict_tables(elsewhere.rows, runs)[0].columns


@pytest.mark.parametrize(("error", "word"), [(0.3, "yes"), (0.499, "barely"), (0.5, "not at all")])
def test_a_verdict_says_whether_the_model_beats_a_constant(report, error, word):
    run = all_rows(measured(record("a", error), constant_error=0.5), eps_varying=0)
    assert f"– equivalent {error:.2%} {word}" in report(run)
    assert verdict_tables(run.rows, [run])[0].rows[0][-3:] == ["equivalent", f"{error:.2%}", word]


def test_zero_is_a_constant_too(report):
    assert "99.90% barely" in report(measured(record("a", 0.999), constant_error=1.12))


def test_the_worst_error_is_over_the_spanning_grids_with_a_truth(report):
    run = with_row(record("a"), resolution=20, test_error=0.6)
    run = with_row(run, resolution=5, spans=False, test_error=0.9)
    assert "not equivalent 60.00%" in report(run)
    assert "not equivalent 40.00%" in report(run, record("b", 0.2, seed=1))
    assert verdict_tables(run.rows, [run])[0].rows[0][-1] == "60.00%"
    assert "worst" not in report(with_row(record("a"), test_error=None)).lower()


def finer(run, resolution, within, beyond=0.04, interpolated=0.1):
    parts = {"in_band_error": within, "beyond_band_error": beyond}
    parts |= {"test_error": math.hypot(within, beyond), "interpolation_error": interpolated}
    return with_row(run, resolution=resolution, **parts)


def test_a_finer_grids_error_is_split_and_set_beside_interpolation(report):
    runs = finer(record("a"), 18, 0.03), finer(record("b", 0.3, seed=1), 18, 0.09, 0.12)
    output = report(*runs)
    assert "model 9 (training) 12 18" in output
    assert "fno 20.00 ± 14.14% 20.00 ± 14.14% 10.00 ± 7.07%" in output
    assert "fno 18 10.00 ± 7.07% 10.00 ± 0.00% 1.00 6.00% 8.00%" in output
    assert "10.00 ± 7.07%" in written("report.html")
    assert r"10.00 $\pm$ 7.07\%" in written("resolutions.tex")
    lines = {
        r["measure"]: r for r in rows_of("s/report/resolutions.csv") if r["resolution"] == "18"
    }
    assert float(lines["in_band_error"]["deviation"]) == pytest.approx(
        statistics.stdev([0.03, 0.09])
    )
    split = verdict_tables(runs[0].rows, runs)[-1]
    assert split.rows == [["fno", "18", "5.00%", "10.00%", "0.50", "3.00%", "4.00%"]]
    report(all_rows(record("a"), test_error=None))
    assert not Path("s/report/resolutions.tex").exists()


def test_the_resolution_table_names_failed_grids_and_missing_seeds(report):
    unknown = {"test_error": None}
    failed = unknown | {"eps_l2": None, "eps_varying": None, "reason": "too fine"}
    a = with_row(with_row(record("a"), resolution=20), resolution=40, **failed)
    b = with_row(with_row(record("b", seed=1), resolution=20, **failed), resolution=80, **unknown)
    output = report(a, b)
    assert "10.00% (1/2) failed" in output
    assert "There is no test error at 80." in output
    assert r"10.00\% (1/2) & failed" in written("resolutions.tex")
    columns = ("resolution", "count", "seeds", "failed", "reason")
    lines = [[row[key] for key in columns] for row in rows_of("s/report/resolutions.csv")]
    assert lines[2:4] == [["20", "1", "2", "1", "too fine"], ["40", "0", "2", "1", "too fine"]]


def test_runs_trained_on_different_data_stay_apart_on_one_test_file(report):
    runs = [record(data, error, data=data) for data, error in (("one", 0.1), ("two", 0.3))]
    report(*(all_rows(run, data="fine", inputs="fine.h5") for run in runs))
    assert "pm" not in written("resolutions.tex")
    assert r"fno (two) & 30.00\%" in written("resolutions.tex")


def test_sixteen_resolutions_fit_a_terminal(report, monkeypatch, capsys):
    runs = [record(f"a{seed}", seed=seed, model="bfno_alias_free") for seed in range(2)]
    for grid in range(13, 27):
        runs = [finer(run, grid, grid / 100, 0) for run in runs]
    monkeypatch.setattr(console, "width", 80)
    sweep.write_report(runs, Path("s"), Path("s/report"), None)
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 80
    assert all(f"{grid}.00 ± 0.00%" in output for grid in range(13, 27))
    assert "2 of 14 finer grids" in output
    assert "finer grids;" not in written("report.html")
