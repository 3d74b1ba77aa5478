"""`siamese-edge completion`"""

import argparse

from .parser import COMMANDS, build_parser

EXAMPLES = """\
  siamese-edge completion bash > ~/.local/share/bash-completion/completions/siamese-edge
  siamese-edge completion zsh > ~/.zfunc/_siamese-edge"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "tcsh"])


def run(args: argparse.Namespace) -> int:
    import shtab

    script = shtab.complete(build_parser(COMMANDS), args.shell)
    # `-o default` makes bash complete file names where no option matches.
    print(script.replace("\ncomplete -o ", "\ncomplete -o default -o "))
    return 0
