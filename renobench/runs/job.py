"""A job's folder. Whoever runs the job reads its settings from there, and nowhere else."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import yaml

from renobench.runs.migrations import Kind, migrated
from renobench.runs.settings import EvaluationSettings, JobSettings
from renobench.runs.status import Status, StatusFile
from renobench.support import storage
from renobench.support.errors import UserError, one_line
from renobench.support.sections import parse, to_section


class Job[Settings: JobSettings]:
    kind: ClassVar[Kind]  # Also the name of its YAML file.
    schema: type[Settings]

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).absolute()
        self.config_file = self.folder / f"{self.kind}.yaml"
        self.status_file = StatusFile(self.folder)
        self.log_file = self.folder / "run.log"

    @cached_property
    def settings(self) -> Settings:
        path = self.config_file
        if not path.is_file():
            raise UserError(
                f"{self.folder} holds no run: it has no {path.name}. Name a run's folder."
            )
        try:
            content = migrated(
                self.kind, dict(yaml.load(path.read_bytes(), yaml.CSafeLoader)), path
            )
            return parse(self.schema, content)
        except (yaml.YAMLError, TypeError, KeyError, ValueError) as error:
            if str(path) in str(error) and isinstance(error, UserError):
                raise
            raise UserError(f"{path} is damaged ({one_line(error)}). Restore it.") from error

    def prepare(self, settings: Settings) -> None:
        """Freeze the settings, and mark the job as waiting. Its results so far are kept."""
        content = {"format_version": storage.FORMAT_VERSION, **to_section(settings, self.schema)}
        storage.make_folder(self.folder)
        storage.write_text(self.config_file, yaml.safe_dump(content, sort_keys=False))
        self.settings = settings
        self.log_file.touch()
        self.status_file.path.unlink(missing_ok=True)

    def status(self) -> Status:
        return self.status_file.read()

    def is_finished(self) -> bool:
        return self.status()["state"] == "finished"


type AnyJob = Job[Any]


class EvaluationJob(Job[EvaluationSettings]):
    kind, schema = "job", EvaluationSettings

    @property
    def rows_file(self) -> Path:
        return self.folder / "rows.csv"
