"""Each file in error/ holds one mistake, and says what the message must contain.

# error: TEXT     must occur in the message
# args: WORDS     replaces the default `check`
# status: 2       replaces the default exit status, 1
"""

import shlex

import pytest
from conftest import ROOT, directives, systolix

FILES = sorted((ROOT / "tests" / "error").glob("*.ure"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_error(path):
    expected = directives(path, "error")
    assert expected, "the file expects nothing"
    (status,) = directives(path, "status") or ["1"]
    for args in directives(path, "args") or ["check"]:
        verb, *words = shlex.split(args)
        message = systolix(verb, path.name, *words, status=int(status), cwd=path.parent).stderr
        for text in expected:
            assert text in message, f"missing {text!r} in:\n{message}"
