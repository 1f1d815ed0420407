"""The typed settings of a job. They are checked where they enter: a command, a call or a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from renobench.support.errors import UserError
from renobench.support.options import DEFAULT, Option, Value, option
from renobench.support.schema import Count, Natural, NonNegative, Positive
from renobench.support.sections import canonical, changed, flattened, to_section

DATA_FILE_KEYS = tuple(
    f"data.{key}" for key in ("path", "target_path", "test_path", "test_target_path")
)
PATH_KEY = re.compile(
    r"runs|resume|weights|input|output|paths\.\w+|(data|eval)\.(test_)?(target_)?path"
)

type Code = dict[str, dict[str, str]]  # For each group, a hash of each of the user's modules.


@option("trainer", "default")
@dataclass(frozen=True)
class Trainer:
    name: str = "default"
    epochs: Count = DEFAULT
    batch_size: Count = DEFAULT
    patience: Count | None = DEFAULT
    checkpoint_seconds: NonNegative = DEFAULT


@option("cure", "none")
@dataclass(frozen=True)
class Cure:
    name: str = "none"
    wrap: bool = DEFAULT  # Run the model through eq. 3.6.
    penalty: NonNegative = DEFAULT  # λ: adds λ·ε, on a grid up to twice as fine, to the loss.
    # Each batch is moved to one of these multiples of the training resolution.
    scales: tuple[Annotated[float, Field(gt=0, le=16)], ...] = DEFAULT


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that decides a run's trained weights."""

    seed: Natural
    model: Option
    data: Option
    cure: Cure
    trainer: Trainer
    optimizer: Option
    scheduler: Option
    loss: Option
    weights: Path | None = None  # to start from

    def label(self, wrapped: bool = False) -> str:
        """The model's name in results. It always says what was done to cure the model."""
        marks = {
            "+ penalty": self.cure.penalty,
            "+ mixed": self.cure.scales,
            "(wrapped)": wrapped or self.cure.wrap,
        }
        return " ".join([self.model.name, *filter(marks.get, marks)])

    def flat(self) -> dict[str, Value]:
        """The recipe under its dotted keys, in one spelling."""
        flat: dict[str, Value] = flattened(to_section(self, Recipe))
        return {key: canonical(value) for key, value in flat.items() if is_recipe_key(key)}

    def key(self, seed: bool = True) -> str:
        """Equal exactly for recipes that train the same run or, without `seed`, seeds of one."""
        flat = self.flat().items()
        return repr(sorted((k, v) for k, v in flat if v is not None and (seed or k != "seed")))

    def differences(self, wanted: Recipe) -> list[str]:
        """Each setting that differs, as a phrase. Another option stands for all its keys."""
        old, new = self.flat(), wanted.flat()
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        swapped = {key.removesuffix(".name") for key in keys if key.endswith(".name")}
        return [
            f"{key.removesuffix('.name')} is {old.get(key)}, not {new.get(key)}"
            for key in keys
            if key.endswith(".name") or key.split(".")[0] not in swapped
        ]

    def with_moved_files(self, paths: Mapping[str, Value]) -> Self:
        """This with the given data `paths` in place of those whose files are gone.

        That they hold the same values is checked when they are opened.
        """
        own = self.flat()
        moved = {k: paths[k] for k in DATA_FILE_KEYS if paths.get(k) and is_gone(own.get(k))}
        return changed(self, moved) if moved else self


def is_gone(paths: Value) -> bool:
    """Whether a setting names a file that does not exist."""
    listed = paths if isinstance(paths, list) else [paths]
    return any(isinstance(path, str) and not Path(path).exists() for path in listed)


RECIPE_GROUPS = tuple(part.name for part in fields(Recipe))


def is_recipe_key(key: str) -> bool:
    """Whether a setting decides the weights. Any other may differ when a run is continued."""
    return key.split(".")[0] in RECIPE_GROUPS and key != "trainer.checkpoint_seconds"


@dataclass(frozen=True)
class Paths:
    data: Path
    outputs: Path


@option("eval", "default")
@dataclass(frozen=True)
class Evaluation:
    name: str = "default"
    resolutions: list[Count] | Count | None = DEFAULT
    frame: str | list[str] | None = DEFAULT
    samples: Count | None = DEFAULT
    test_path: str | None = DEFAULT
    test_target_path: str | None = DEFAULT  # Its targets, if the run had them in their own file.

    def __post_init__(self) -> None:
        if self.resolutions == []:
            raise UserError(
                "eval.resolutions is empty. Give some, as in eval.resolutions=[61,121]."
            )

    @property
    def sizes(self) -> list[int] | None:
        return [self.resolutions] if isinstance(self.resolutions, int) else self.resolutions


@dataclass(frozen=True)
class AuditSettings:
    samples: Count
    channels_last: bool
    worst_case: bool
    # For a module= alone.
    args: dict[str, Any] | None = None
    channels: Count | None = None
    grid: list[Count] | None = None
    read: dict[int | str, str] | None = None
    frame: str | list[str] | None = None
    positions: int | str | None = None
    quadrature: int | str | None = None
    fixed: list[int | str] | None = None


@dataclass(frozen=True)
class Experiment:
    name: str | None = None
    cases: tuple[str, ...] = ()  # Each is a line of overrides. The sweep runs over every case.
    figures: tuple[Literal["figure4", "weights"], ...] = ()  # Further figures for its report.


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    """Where a job computes and stores, and what it measures."""

    device: str
    paths: Paths
    tolerance: Positive | None  # None leaves a run with the one that it has.
    eval: Evaluation

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            known = "auto, cpu, cuda, cuda:N"
            raise UserError(f"Unknown device {self.device!r}. Choose from: {known}.")


@dataclass(frozen=True, kw_only=True)
class RunSettings(Recipe, JobSettings):
    """config.yaml."""

    command: Literal["train", "run"] = "train"
    experiment: Experiment | None = None
    logger: Option = field(default_factory=lambda: Option.of("logger", "none"))
    code: Code = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(JobSettings):
    """job.yaml: the evaluation of one stored run."""

    run: Path
    trained: str | None  # When that run ended, which tells it from a later one in its folder.
    data: Option | None = None  # Its data, if the files have moved.


def with_absolute_paths(value: Any, key: str = "") -> Any:
    """A config's value at `key`, fit for a job in another folder and for use long after.

    A link to a file keeps its own name, from which the readers tell its format.
    """
    if isinstance(value, dict):
        return {k: with_absolute_paths(v, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
    if isinstance(value, list):
        return [with_absolute_paths(item, key) for item in value]
    if not (isinstance(value, str) and PATH_KEY.fullmatch(key)):
        return value
    path = Path(value).expanduser()
    return str(path.parent.resolve() / path.name if path.is_file() else path.resolve())
