from textwrap import dedent

import pytest

from syncline_executor.functions.process import SPARE


@pytest.fixture(autouse=True, scope="module")
def _no_process_is_left():
    yield
    SPARE.keep(None)


@pytest.fixture
def write(tmp_path):
    """Writes a file of functions. `note(value)` in it adds a line to calls.log, beside the folder."""

    def write(code, name="own.py"):
        (file := tmp_path / "functions" / name).parent.mkdir(parents=True, exist_ok=True)
        noting = f"note = lambda value: open({str(tmp_path / 'calls.log')!r}, 'a').write(f'{{value}}\\n')"
        file.write_text(f"import syncline; {noting}{dedent(code)}")

    return write


@pytest.fixture
def noted(tmp_path):
    """What the functions have noted since it was last asked."""

    def noted():
        (log := tmp_path / "calls.log").touch()
        lines = log.read_text().split()
        log.unlink()
        return sorted(lines)

    return noted
