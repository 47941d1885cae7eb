"""Pickles and forks."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import chess
import pytest
from conftest import Mirror
from positions import LOST, WON, random_boards

import syzring


def test_a_pickle_has_the_same_tables_from_any_folder(generated, monkeypatch, tmp_path):
    monkeypatch.chdir(generated)
    tablebase = syzring.open_tablebase(".", load_dtz=False)
    tablebase.add_file("KQvK.rtbz")
    monkeypatch.chdir(tmp_path)
    copy = pickle.loads(pickle.dumps(tablebase))
    assert (copy.get_dtz(WON), copy.get_dtz(LOST)) == (tablebase.probe_dtz(WON), None)


def test_copies_share_an_engine_but_not_their_changes(mirror):
    saved = pickle.dumps(syzring.open_tablebase(mirror.url, load_dtz=False))
    for _ in range(3):
        with pickle.loads(saved) as copy:
            assert (copy.get_wdl(WON), copy.get_dtz(WON)) == (2, None)
    assert mirror.listings == 2
    changed, unchanged = pickle.loads(saved), pickle.loads(saved)
    changed.add_directory(mirror.url)
    assert changed.get_dtz(WON) > 0
    assert unchanged.get_dtz(WON) is None


def test_a_folder_that_has_gone_fails_the_probe_and_not_the_unpickling(tmp_path):
    saved = pickle.dumps(syzring.open_tablebase(tmp_path))
    tmp_path.rmdir()
    copy = pickle.loads(saved)
    with pytest.raises(FileNotFoundError):
        copy.get_wdl(WON)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes(tablebase, method):
    boards = random_boards(100, 3)
    expected = tablebase.probe_many(boards)["dtz"]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(tablebase.probe_dtz, boards).get(60) == expected
        with pytest.raises(syzring.IllegalPositionError):
            pool.apply_async(tablebase.probe_dtz, ["8/8/8/8/8/8/8/8 w"]).get(60)


def test_a_zeroed_page_gives_values_only_on_trust(generated: Path, tmp_path: Path) -> None:
    shutil.copytree(generated, tmp_path, dirs_exist_ok=True)
    with (tmp_path / "KRvK.rtbz").open("r+b") as table:
        table.seek(4096)
        table.write(bytes(4096))
    boards = [it for it in random_boards(1000, 3) if it.pieces(chess.ROOK, it.turn)]
    checked = syzring.open_tablebase(tmp_path)
    trusting = syzring.open_tablebase(tmp_path, trust=True)
    with pytest.raises(OSError, match=r"KRvK\.rtbz"):
        checked.get_dtz(LOST)
    assert set(checked.probe_many(boards)["dtz"]) == {None}
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert set(pool.apply(checked.probe_many, [boards])["dtz"]) == {None}
        assert any(pool.apply(trusting.probe_many, [boards])["dtz"])


@pytest.mark.parametrize("is_remote", [False, True])
def test_parent_and_child_both_read_after_a_fork(mirror, generated, is_remote):
    tablebase = syzring.open_tablebase(mirror.url if is_remote else generated)
    assert tablebase.probe_wdl(WON) == 2
    if (child := os.fork()) == 0:
        try:
            os._exit(-tablebase.probe_wdl(LOST, timeout=60))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert tablebase.probe_wdl(LOST, timeout=60) == -2


def test_a_child_has_nothing_to_do_with_its_parents_idle_threads(generated):
    boards = random_boards(40, 3)
    for _ in range(100):
        tablebase = syzring.open_tablebase(generated)
        expected = tablebase.probe_many(boards)["dtz"]
        if (child := os.fork()) == 0:
            try:
                signal.alarm(60)
                os._exit([tablebase.probe_dtz(board) for board in boards] != expected)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_a_child_may_be_forked_during_the_first_calls(generated: Path) -> None:
    script = Path(__file__).with_name("fork_at_first_use.py")
    subprocess.run([sys.executable, script, generated], check=True)


def test_no_thread_outlasts_its_tablebase(generated: Path, mirror: Mirror) -> None:
    def threads() -> set[str]:
        return set(os.listdir("/proc/self/task"))

    before = threads()
    for place in [str(generated), mirror.url]:
        with syzring.open_tablebase(place) as tablebase:
            assert tablebase.probe_dtz(WON) > 0
    # An idle thread would end by itself after ten seconds.
    give_up = time.monotonic() + 9
    while threads() - before:
        assert time.monotonic() < give_up
        time.sleep(0.001)


def test_a_process_ends_while_its_reads_hang(mirror):
    mirror.gate.clear()
    script = f"""if True:
        import threading, syzring
        tablebase = syzring.open_tablebase({mirror.url!r})
        threading.Thread(target=tablebase.probe_wdl, args=[{WON!r}], daemon=True).start()
        print(tablebase.probe_many([{LOST!r}], timeout=0.1)["wdl"])
    """
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT, timeout=60) == b"[None]\n"
