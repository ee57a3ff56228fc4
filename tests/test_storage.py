"""Atomic writes, and documents that are told apart without being read whole."""

import errno
import itertools
import json
import time
import tracemalloc
from pathlib import Path

import pytest

import neurodiverse as nd
from neurodiverse.storage import read_document, write_atomically, write_document


@pytest.fixture
def hold_open(monkeypatch):
    """Make some renames fail as they do on Windows while a reader has the file open."""

    def hold(n_refusals):
        attempts, replace = itertools.count(), Path.replace

        def refusing(source, target):
            if next(attempts) < n_refusals:
                raise PermissionError(errno.EACCES, "Access is denied")
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", refusing)
        monkeypatch.setattr(time, "sleep", lambda _: None)

    return hold


def test_a_write_waits_for_a_reader(tmp_path, hold_open):
    hold_open(3)
    write_atomically(tmp_path / "file", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


def test_a_run_outlasts_a_reader_that_keeps_its_checkpoint(
    tmp_path, problem, hold_open, monkeypatch
):
    def release(result):
        if result.generation == 2:
            monkeypatch.undo()

    hold_open(1000)
    nd.evolve(problem, generations=3, checkpoint=tmp_path / "run", callbacks=[release])
    assert nd.evolve(problem, generations=0, checkpoint=tmp_path / "run").generation == 3


def test_a_result_outlasts_a_reader_that_never_lets_go(tmp_path, problem, hold_open):
    settings = {"checkpoint": tmp_path / "held", "random_state": 0}
    nd.evolve(problem, generations=1, **settings)
    hold_open(1000)
    with pytest.warns(UserWarning, match="held could not .* an earlier generation, 1") as caught:
        result = nd.evolve(problem, generations=3, **settings)
    assert caught[0].filename == __file__
    assert result.logbook == nd.evolve(problem, generations=3, random_state=0).logbook
    assert nd.evolve(problem, generations=0, **settings).generation == 1


def test_a_file_that_stays_locked_is_named_and_kept(tmp_path, hold_open):
    (path := tmp_path / "locked").write_text("old")
    hold_open(1000)
    with pytest.raises(PermissionError, match="locked"):
        write_atomically(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("head", "tail", "message"),
    [
        (b"", b"\0", "not a neurodiverse"),
        (b"a,b\n1,2\n", b"3,4\n", "not a neurodiverse"),
        (b'{"body": [', b"]}", "not a neurodiverse"),
        (b'{"neurodiverse": "checkpoint", "format": 1, "body": {}}', b"\0", "damaged"),
        (b'{"neurodiverse": "trial", "body": [', b"]}", "is a trial file"),
        (b'{"body": [', b'], "neurodiverse": "trial"}', "is a trial file"),
    ],
)
def test_a_large_file_of_another_kind_is_refused_unread(tmp_path, problem, head, tail, message):
    with (path := tmp_path / "large").open("wb") as file:
        file.write(head)
        file.seek(20_000_000)
        file.write(tail)
    with pytest.raises(ValueError, match=message):
        nd.evolve(problem, checkpoint=path)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read_document(path, "checkpoint", 1)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_large_document_opens_in_any_order_of_its_keys(tmp_path, encoding):
    body = {"neurodiverse": "other", "text": "x" * 300_000}
    write_document(path := tmp_path / "large", "model", 1, body)
    for fields in itertools.permutations(json.loads(path.read_bytes()).items()):
        path.write_text(json.dumps(dict(fields), indent=2), encoding)
        assert json.loads(read_document(path, "model", 1)) == body


def test_a_checksum_that_is_not_needed_must_still_match(tmp_path):
    write_document(path := tmp_path / "trial", "trial", 1, [0.25])
    path.write_text(path.read_text().replace("0.25", "0.5"))
    with pytest.raises(ValueError, match="checksum"):
        read_document(path, "trial", 1, needs_checksum=False)
