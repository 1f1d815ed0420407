"""All that a command line can set."""

from dataclasses import dataclass
from pathlib import Path

from renobench.runs.settings import AuditSettings, RunSettings


@dataclass(frozen=True, kw_only=True)
class Config(RunSettings):
    """conf/config.yaml, composed and checked."""

    runs: Path | None
    resume: Path | None
    module: str | None
    input: Path | None = None
    output: Path | None = None
    audit: AuditSettings
