"""The text of `--help`."""

import textwrap

from renobench.support.conf import option_names

COMMANDS = {
    "generate": "write a data set, and a picture of its samples and spectrum",
    "train": "train a model, making its data if need be",
    "eval-resolution": "measure the aliasing error ε of trained runs across resolutions",
    "run": "generate, train and evaluate in one job",
    "audit": "find the lines at which any model depends on its grid, and why",
    "predict": "write a trained model's outputs for a file of inputs",
    "report": "make tables, figures and a page from a sweep's stored results",
}
GROUPS = (
    *("model", "data", "trainer", "optimizer", "scheduler", "loss", "cure", "eval", "logger"),
    *("experiment", "hydra/launcher", "hydra/sweeper"),
)

_TEXT = """\
renobench: does a neural operator depend on its grid, where, and what cures it?

Usage: renobench COMMAND [group=option ...] [key=value ...] [flags]

Commands:
{commands}

Groups:
{groups}

Common keys:
  seed, device, tolerance, runs, resume, weights, paths.data, paths.outputs,
  data.n_train, data.resolution, model.width, model.depth, trainer.epochs,
  trainer.batch_size, trainer.patience, optimizer.lr, eval.resolutions,
  eval.frame

Flags:
  -m, --multirun     sweep over lists of values, as in seed=0,1,2
  --cfg job          print the config, with every key, and run nothing
  --config-dir DIR   also take options from DIR/model/, DIR/data/ and so on
  -sc install=bash   print a script for shell completion, to be run with eval
  --version

Examples:
  renobench run -m model=cnn,fno,sno,bfno
  renobench train model=bfno data=burgers model.depth=8
  renobench eval-resolution model=fno eval.resolutions=[31,61,62,121]
  renobench audit module=my_model.py:build weights=model.ckpt tolerance=1e-4
  renobench run -m model=fno,bfno seed=0,1,2 hydra/launcher=slurm
  renobench predict runs=outputs/my_run input=x.npy output=y.h5
  renobench train hydra/sweeper=optuna 'optimizer.lr=interval(0.001,0.02)'
  renobench report runs=outputs/my_sweep"""


def usage() -> str:
    return _TEXT.format(
        commands="\n".join(_entry(name, text) for name, text in COMMANDS.items()),
        groups="\n".join(_entry(group, ", ".join(option_names(group))) for group in GROUPS),
    )


def _entry(name: str, text: str) -> str:
    return textwrap.fill(text, 80, initial_indent=f"  {name:<16}", subsequent_indent=" " * 18)
