import multiprocessing
import os

from siamese_edge.edge.utils.process import start_process
from tests.support.broker import TIMEOUT_S


def test_child_has_its_own_session_even_if_the_working_directory_was_deleted(tmp_path, monkeypatch):
    working_directory = tmp_path / "deleted"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    inode = working_directory.stat().st_ino
    working_directory.rmdir()
    parent_end, child_end = multiprocessing.Pipe()
    # `exec` is the target because a child cannot import a test module.
    script = "import os; connection.send(os.getsid(0))"
    process = start_process(exec, script, {"connection": child_end}, name="test")
    assert parent_end.poll(TIMEOUT_S)
    assert parent_end.recv() == process.pid
    assert os.stat(".").st_ino == inode  # noqa: PTH116
    process.join()
