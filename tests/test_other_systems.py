import subprocess
import sys

import pytest

WINDOWS = "sys.modules.update(fcntl=None, termios=None, pwd=None, grp=None, resource=None)"


@pytest.mark.parametrize("command", [("inspect", __file__), ("service", "unit"), ("run",)])
def test_a_system_that_is_not_linux_is_told_so(command):
    script = f"import sys; {WINDOWS}; from agent.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: wayfix runs only on Linux")
