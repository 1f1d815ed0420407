"""`eval-resolution`: a job for each chosen run, and one table and figure for all."""

from renobench.cli.launch import launch, require_device
from renobench.cli.plan import Plan
from renobench.cli.selection import finished_runs
from renobench.cli.slurm import require_none_queued
from renobench.experiment.evaluate import evaluation_of, is_current
from renobench.experiment.records import record_of
from renobench.frames import Frame
from renobench.report.aliasing import write_figure
from renobench.report.verdicts import verdict_tables
from renobench.runs.folder import Run
from renobench.runs.job import Job, Settings
from renobench.runs.rows import latest, read_rows, write_rows
from renobench.support.errors import FAILED, UserError
from renobench.support.storage import require_own
from renobench.support.terminal import say, shown_path


def eval_resolution(plan: Plan) -> int:
    wanted: list[Settings] = []
    for words in plan.jobs():
        settings, narrowing = plan.about_stored_runs(words)
        require_device(plan, settings["device"])
        evaluation = evaluation_of(settings)
        own = {key: settings[key] for key in ("device", "paths", "tolerance", "eval")}
        for run in finished_runs(settings, narrowing):
            metrics = run.metrics()
            evaluation.frames(Frame.from_plain(metrics["axes"]))
            trained = {"runs": str(run.folder), "trained": metrics.get("ended")}
            wanted.append(own | {"command": "eval-resolution", **trained})
    if len({settings["tolerance"] for settings in wanted}) > 1:
        raise UserError(
            "An evaluation has one tolerance. `renobench report tolerance=…` takes another."
        )
    folder = plan.folder(wanted[0]["paths"]["outputs"], "eval")
    require_own(folder, "jobs/*/job.yaml", ["aliasing.csv", "aliasing.png", Run.config_name])
    require_none_queued(folder)
    jobs = [Job(folder / "jobs" / str(number)) for number in range(len(wanted))]
    due = [
        (job, settings)
        for job, settings in zip(jobs, wanted, strict=True)
        if not _is_done(job, settings)
    ]
    for job, settings in due:
        job.require_free()
        job.prepare(settings)
    if skipped := len(jobs) - len(due):
        say(f"Skipping {skipped} finished evaluation{'s' * (skipped > 1)}.")
    launch(plan, [job for job, _ in due], folder, len(jobs))

    done = [job for job in jobs if job.status()["state"] == "finished"]
    failures = [f"{j.settings['runs']}: {j.status().get('cause')}" for j in jobs if j not in done]
    if len(jobs) == 1 and failures:
        raise UserError(jobs[0].status().get("cause"))
    rows = latest(row for job in done for row in read_rows(job.folder / "rows.csv"))
    if rows:
        write_rows(folder / "aliasing.csv", rows)
        write_figure(folder, rows)
        records = [record_of(Run(folder)) for folder in {row.run for row in rows}]
        for table in verdict_tables(rows, records):
            table.show()
        say(f"\nTable:  {shown_path(folder / 'aliasing.csv')}")
        say(f"Figure: {shown_path(folder / 'aliasing.png')}")
    for failure in failures:
        say(f"Failed: {failure}", style="red")
    return FAILED if failures else 0


def _is_done(job: Job, settings: Settings) -> bool:
    if job.status()["state"] != "finished" or job.settings != settings:
        return False
    return is_current(Run(settings["runs"]), settings, read_rows(job.folder / "rows.csv"))
