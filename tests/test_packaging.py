import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from helpers import SMALL

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_and_runs_from_any_folder(tmp_path):
    source = tmp_path / "source"
    for name in ("renobench", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        str(path.relative_to(source)).replace("conf/", "renobench/conf/", 1)
        for path in source.glob("*/**/*.*")
    }
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("renobench/")} == expected
        wheel.extractall(tmp_path / "site")
    script = (
        "import sys, renobench.conf as c; from renobench.cli.main import main;"
        f"assert c.__file__.startswith({str(tmp_path)!r}); sys.exit(main('train {SMALL}'.split()))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, env=environment)
