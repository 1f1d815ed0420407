"""Shell completion: the commands, and after them whatever Hydra offers."""

import argparse
import os
import re
from collections.abc import Sequence

from renobench.cli.compose import Composer
from renobench.cli.usage import COMMANDS


def complete(composer: Composer, words: Sequence[str]) -> None:
    if words[0].startswith("query="):
        program, _, line = os.environ.get("COMP_LINE", "").lstrip().partition(" ")
        command, typed_on, rest = line.lstrip().partition(" ")
        if not typed_on:
            print("\n".join(name for name in COMMANDS if name.startswith(command)))
            return
        os.environ["COMP_LINE"] = f"{program} {rest}"
        if folder := re.search(r"(?:--config-dir|-cd)[= ]+(\S+) ", rest):
            composer = Composer(folder[1], composer.config_name)
        # Python 3.14 checks help texts, and refuses the lazy one in Hydra's own parser.
        setattr(argparse.ArgumentParser, "_check_help", lambda *_: None)  # noqa: B010
    composer.hydra.shell_completion(composer.config_name, list(words))
