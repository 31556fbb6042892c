"""Each `# run: WORDS` line of a file in correctness/ must agree with the interpreter."""

import shlex

import pytest
from conftest import ROOT, directives

FILES = sorted((ROOT / "tests" / "correctness").glob("*.ure"))


@pytest.mark.parametrize("math", ["default", "strict"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_agrees_with_interpreter(path, math, device):
    runs = directives(path, "run")
    assert runs, "the file asks for no run"
    for words in runs:
        done = device("run", path, "--math", math, *shlex.split(words), "--check", cwd=path.parent)
        assert "check passed" in done.stdout
