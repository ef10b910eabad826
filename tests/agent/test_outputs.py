"""Commands find out before their work whether they can write, and never leave half a result."""

import resource

import pytest
from click.testing import CliRunner

from agent.cli import main
from agent.files import sole_writer
from tests.support.command import wayfix

# None of the inputs is sound, so a command that began its work would fail in other words.
COMMANDS = {
    "train": "train . -o",
    "train's report": "train . -o lab.bundle --report",
    "evaluate's report": "evaluate input . --report",
    "adapt": "adapt input . . -o",
    "inspect": "inspect input --plot",
    "init": "init --sensor none -o",
    "keygen": "bundle keygen -o",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").touch()
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_that_cannot_be_written_is_found_first(run, command):
    result = run(f"{COMMANDS[command]} /proc/out.png")  # which not even root can write
    assert (result.exit_code, result.stderr) == (1, "Error: /proc/out.png: No such file or directory\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_second_run_to_one_output_is_refused_at_once(run, tmp_path, command):
    with sole_writer(tmp_path / "out.png"):
        result = run(f"{COMMANDS[command]} out.png")
    assert result.exit_code == 1 and "Another wayfix is writing out.png" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["input"]


def test_train_holds_its_output_while_it_fits(run, monkeypatch):
    def fit(*_):
        raise SystemExit(run("train . -o lab.bundle").stderr)

    monkeypatch.setattr("agent.survey.store.Survey.open", str)
    monkeypatch.setattr("agent.mapping.training.train_survey", fit)
    assert "Another wayfix is writing lab.bundle" in run("train . -o lab.bundle").stdout


def test_keygen_with_no_room_leaves_no_key(tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    wayfix("bundle", "keygen", "-o", tmp_path / "key", check=False, preexec_fn=no_room)
    assert not list(tmp_path.iterdir())
