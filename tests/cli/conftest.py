import pytest

from siamese_edge.cli.main import main


@pytest.fixture
def command(capsys):
    """A function that runs a command in this process, which is faster than `cli`, and returns its stdout."""

    def run_command(*arguments):
        exit_code = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert exit_code == 0, output.err
        return output.out

    return run_command


@pytest.fixture
def failing_command(capsys):
    """A function that runs a command that must fail with exit code 1, and returns its one line of stderr."""

    def run_command(*arguments):
        assert main([str(argument) for argument in arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run_command
