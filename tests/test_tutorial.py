"""Follows docs/tutorial.md: saves each listing, and compares what each command prints."""

import os
import re
import subprocess

from conftest import COMMAND, ROOT, TIMEOUT_SECONDS


def test_tutorial(tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    env = {**os.environ, "PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"}
    commands = 0
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.M | re.S):
        if kind != "console":
            (tmp_path / text.split()[1]).write_text(text)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
            done = subprocess.run(
                ["sh", "-c", f"exec 2>&1; {command}"],
                cwd=tmp_path,
                env=env,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, done.stdout, re.S), f"{command}\n{done.stdout}"
            assert done.returncode == ("error:" in shown), command
            commands += 1
    assert commands == page.count("\n$ ")
