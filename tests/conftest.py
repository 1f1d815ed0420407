import os
import shlex
import subprocess
import sys

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The suite runs one process per core.

import pytest
import torch
from hypothesis import settings

from renobench.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line here, in an empty folder. Checks the exit code, and gives the output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)

    def run(line, code=0):
        returned = main(shlex.split(line))
        output = "".join(capsys.readouterr())
        assert returned == code, output
        assert "Traceback" not in output
        return output

    return run


@pytest.fixture
def spawn(tmp_path):
    """Start a command line as a process of its own, which is killed at the end of the test."""
    processes = []

    def start(line, **options):
        processes.append(
            subprocess.Popen(
                [sys.executable, "-m", "renobench", *shlex.split(line)],
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
                **options,
            )
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()
