"""Starts the `systolix` command, which lies in the wheel beside this file."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._devices import find_nvrtc_in_wheels


def main() -> NoReturn:
    folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(x.parent) for x in find_nvrtc_in_wheels())]
    if any(folders):
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and so would the command.
    os.execv(Path(__file__).with_name("systolix"), sys.argv)
