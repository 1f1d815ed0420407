"""A user's model, from a name and a file of weights."""

import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from renobench.runs.state import load_state, read_without_code
from renobench.support.errors import UserError, one_line
from renobench.support.schema import parameters_of, require_spatial_dim
from renobench.support.sections import flattened

_STATE_KEYS = ("state_dict.", "model")  # Where a checkpoint with several models has the main one.


class Loaded(NamedTuple):
    """A user's model, with the call on which to audit it if they gave one."""

    model: Callable[..., Any]
    args: Any = None
    kwargs: Mapping[str, Any] | None = None


def load_module(
    name: str,
    arguments: Mapping[str, Any],
    offers: Mapping[str, Any],
    guesses: Collection[str] = (),
) -> Loaded:
    """What `file.py:name` or `package.module:name` is, or returns when called with `arguments`.

    That is a model, `(model, args)` or `(model, args, kwargs)`. `offers` also go to a function or
    class that has parameters of those names, but its defaults win over those that are `guesses`.
    """
    place, _, attribute = name.rpartition(":")
    if not place:
        raise UserError(f"module={name} names nothing in it. Write module=my_model.py:build.")
    if place.endswith(".py") and not Path(place).expanduser().is_file():
        raise UserError(f"There is no file {place}. Check module={name}.")
    try:
        made = pkgutil.resolve_name(
            f"{_imported(place) if place.endswith('.py') else place}:{attribute}"
        )
        if not isinstance(made, nn.Module):
            if "dim" not in arguments:
                require_spatial_dim(made, "Give it as +audit.args.dim=VALUE.")
            wanted = [
                key
                for key, parameter in parameters_of(made).items()
                if key not in guesses or parameter.default is parameter.empty
            ]
            made = made(**{k: v for k, v in offers.items() if k in wanted} | dict(arguments))
        elif arguments:
            raise UserError(f"module={name} is a model that is made already. Leave out audit.args.")
    except UserError:
        raise
    except (Exception, SystemExit) as error:  # This runs the user's own code.
        raise UserError(
            f"Cannot build module={name}: {one_line(error).rstrip('.?')}. It must name an "
            "nn.Module, or a function or class that makes one. Give its arguments as "
            "+audit.args.NAME=VALUE."
        ) from error
    model, *call = made if isinstance(made, tuple) and 1 < len(made) < 4 else [made]
    if not callable(model):
        raise UserError(
            f"module={name} gave a {type(model).__name__}. "
            "Return a model, or (model, args, kwargs)."
        )
    if call and isinstance(call[0], list):
        call[0] = tuple(call[0])
    return Loaded(model, *call)


def _imported(file: str) -> str:
    """Import a file, under a name that hides no installed package."""
    path, name = Path(file).expanduser().resolve(), "_renobench_audited"
    sys.path.append(str(path.parent))
    specification = importlib.util.spec_from_file_location(name, path)
    assert specification and specification.loader
    sys.modules[name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(sys.modules[name])
    return name


def load_weights(model: nn.Module, path: Path) -> None:
    """Load a state dict, a Lightning or neuraloperator checkpoint, or safetensors. All must fit."""
    if path.is_dir() and len(found := list(path.glob("*state_dict.pt"))) == 1:
        [path] = found
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check weights=.")
    stored = _tensors(_read(path))
    if not stored:
        raise UserError(f"{path} holds no state dict. Save one: torch.save(model.state_dict(), …).")
    wanted = _tensors(model.state_dict())
    # Checkpoints, Lightning, DataParallel and torch.compile each put a prefix before the names.
    first = next(iter(wanted), "")
    prefixes = [
        key.removesuffix(first) for key in stored if key == first or key.endswith(f".{first}")
    ]
    prefixes = [prefix for prefix in prefixes if all(prefix + key in stored for key in wanted)]
    prefixes = [p for p in prefixes if not p or p.startswith(_STATE_KEYS)] or prefixes
    if len(prefixes) > 1 and "" not in prefixes:
        raise UserError(
            f"{path} holds several such models, under {prefixes}. Save the one you mean."
        )
    prefix = min(prefixes, key=len, default="")
    if prefix.endswith("network.") and f"{prefix.removesuffix('network.')}input_moments" in stored:
        raise UserError(
            f"{path} is a run's, and its network needs the run's scaling of inputs and outputs. "
            "Audit it with runs=DIR."
        )
    state = {k.removeprefix(prefix): v for k, v in stored.items() if k.startswith(prefix)}
    load_state(model, state, f"The weights in {path}")


def _read(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        return read_without_code(path)
    except Exception as error:  # The readers raise whatever the file leads them to.
        raise UserError(
            f"Cannot read {path}: it is damaged, or cannot be loaded without running code from it. "
            "Save the weights alone: torch.save(model.state_dict(), …)."
        ) from error


def _tensors(content: Any) -> dict[str, Tensor]:
    """The tensors in nested dictionaries, under dotted names."""
    flat = flattened(content) if isinstance(content, Mapping) else {}
    return {key: value for key, value in flat.items() if isinstance(value, Tensor)}
