"""A disk that takes no more."""

import errno
import shutil
from types import SimpleNamespace

import pytest

from futreg_keras.data.files import check_writable, staged


@pytest.mark.parametrize(
    "error, free",
    [(OSError(errno.ENOSPC, "No space"), 10**9), (OSError("8 requested and 0 written"), 0)],
)
def test_a_full_disk_is_named_by_the_path_that_was_asked_for(tmp_path, monkeypatch, error, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(OSError) as raised, staged(tmp_path / "a"), staged(tmp_path / "b"):
        raise error
    assert (raised.value.errno, raised.value.filename) == (errno.ENOSPC, str(tmp_path / "b"))
    assert not any(tmp_path.iterdir())


def test_another_error_stays_as_it_is(tmp_path):
    with pytest.raises(OSError, match="^needs EGL$"), staged(tmp_path / "a"):
        raise OSError("needs EGL")


def test_a_rehearsal_leaves_the_folder_as_it_was(tmp_path):
    (tmp_path / "empty").mkdir()
    for name in "empty", "new":
        check_writable(tmp_path / name)
    assert [path.name for path in tmp_path.rglob("*")] == ["empty"]
