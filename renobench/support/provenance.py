"""What a result depends on, beside its settings."""

from typing import TypedDict


class Provenance(TypedDict, total=False):
    seed: int
    device: str
    hardware: str
    threads: int
    versions: dict[str, str]
