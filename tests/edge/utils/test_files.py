import os
import signal
import stat
import subprocess
import sys
import threading

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.utils.files import (
    PRIVATE_MODE,
    atomic_replace,
    lock_directory,
    read_cached,
    write_atomically,
    write_cached,
)

LOCK_HOLDER_SCRIPT = """
import pathlib, sys
from siamese_edge.edge.utils.files import lock_directory
with lock_directory(pathlib.Path(sys.argv[2])):
    print("locked", flush=True)
    sys.stdin.read()
"""


def test_failed_write_leaves_only_the_old_file(tmp_path):
    path = tmp_path / "new directory" / "file"
    write_atomically(path, b"old")
    with pytest.raises(OSError, match="disk full"), atomic_replace(path) as temporary_path:
        temporary_path.write_bytes(b"ne")
        raise OSError("disk full")
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_private_file_is_private_before_any_data_is_written(tmp_path):
    path = tmp_path / "secret"
    path.touch(0o644)
    with atomic_replace(path, mode=PRIVATE_MODE) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
        temporary_path.write_bytes(b"password")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_files_created_by_root_inherit_the_directory_owner(tmp_path):
    os.chown(tmp_path, 1234, 1234)
    with lock_directory(tmp_path):
        write_atomically(tmp_path / "cache" / "galleries" / "file", b"new")
    assert [(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")] == [(1234, 1234)] * 4


def test_missing_truncated_or_corrupt_cache_entry_is_a_miss(tmp_path):
    path = tmp_path / "entry"
    assert read_cached(path) is None
    write_cached(path, b"data")
    assert read_cached(path) == b"data"
    content = path.read_bytes()
    for damaged_content in (b"", content[:-1], content[:-1] + b"A"):
        path.write_bytes(damaged_content)
        assert read_cached(path) is None


def test_lock_timeout_names_a_suspended_holder_and_its_death_releases_the_lock(tmp_path, caplog):
    command = [sys.executable, "-c", LOCK_HOLDER_SCRIPT, "register", tmp_path, "mqtt://user:secret@host"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"locked\n"
            holder.send_signal(signal.SIGSTOP)
            with pytest.raises(UserError) as error, lock_directory(tmp_path, timeout_s=0.1):
                pass
        finally:
            holder.kill()
    assert error.value.reason_code == ReasonCode.LOCK_TIMEOUT
    for text in (str(error.value), caplog.text):
        assert f"process {holder.pid} (-c register)" in text and "secret" not in text
    with lock_directory(tmp_path, timeout_s=0):
        pass


def test_lock_excludes_other_threads_until_it_is_released(tmp_path):
    is_acquired = threading.Event()

    def acquire_lock():
        with lock_directory(tmp_path, timeout_s=None):
            is_acquired.set()

    with lock_directory(tmp_path):
        threading.Thread(target=acquire_lock).start()
        assert not is_acquired.wait(0.2)
    assert is_acquired.wait(60)
