import pytest

from tests.helpers import command, python


def test_help_does_not_import_jax():
    printed = python("""
        import sys
        from jaxsurv.cli.commands import app
        app(["--help"], standalone_mode=False)
        assert "jax" not in sys.modules and "numpy" not in sys.modules
    """)
    assert "reproduce" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sqt"], "'stq'"),
        (["stq", "--setting", "paper"], "'authors', 'printed'"),
        (["stq", "--seed", 2**64], "seed must be from 0 to"),
        (["stq", "--lives", 2 * 10**9], "lives is too large"),
        (["stq", "--out", f"{__file__}/inside"], "Not a directory"),
    ],
)
def test_bad_input_prints_no_traceback(arguments, message, tmp_path):
    done = command("reproduce", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
