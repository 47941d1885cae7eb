"""Slow tables: timeouts, Ctrl-C, threads and asyncio."""

import _thread
import asyncio
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import chess
import pytest
from conftest import Mirror
from positions import CASTLING, LOST, WON, random_boards

import syzring


@pytest.fixture
def stalled(mirror):
    mirror.gate.clear()
    with syzring.open_tablebase(mirror.url) as tablebase:
        yield tablebase


def test_a_url_is_a_folder(mirror, tablebase):
    remote, boards = syzring.Tablebase(), random_boards(200, 3)
    assert remote.add_directory(mirror.url, load_dtz=False) == 5
    assert (remote.get_wdl(WON), remote.get_dtz(WON)) == (2, None)
    assert remote.add_directory(mirror.url) == 10
    assert remote.probe_many(boards) == tablebase.probe_many(boards)
    with pytest.raises(OSError, match="absent"):
        remote.add_directory(mirror.url + "absent")


def test_reads_go_on_after_a_timeout(stalled, mirror):
    for timeout in [0, 0.01, -1]:
        with pytest.raises(TimeoutError):
            stalled.get_wdl(WON, timeout=timeout)
    columns = stalled.probe_many([LOST, "k7/8/8/8/8/8/8/7K w"], timeout=0.01)
    assert columns["wdl"] == [None, 0]
    assert "in time" in columns["error"][0]
    mirror.gate.set()
    for _ in range(6000):
        try:
            assert stalled.probe_wdl(WON, timeout=0) == 2
            return
        except TimeoutError:
            time.sleep(0.01)
    pytest.fail("the answer never came")


def test_reads_go_on_for_many_positions_too(tablebase):
    for _ in range(6000):
        if tablebase.probe_many([WON, LOST], timeout=0)["wdl"] == [2, -2]:
            return
        time.sleep(0.01)
    pytest.fail("the answers never came")


def test_a_mirror_that_is_down_is_a_connection_error(mirror):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="refused"):
            syzring.open_tablebase(f"http://127.0.0.1:{unheard.getsockname()[1]}/")


@pytest.mark.parametrize(("method", "question"), [("probe_wdl", WON), ("probe_many", [WON] * 1000)])
def test_ctrl_c_ends_a_wait(stalled, mirror, method, question):
    def interrupt():
        mirror.asked.wait(60)
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(stalled, method)(question)
    # A wait that ran its course would have seen the read fail and be tried again.
    assert len(mirror.reads) == len(set(mirror.reads))
    mirror.gate.set()
    assert stalled.probe_wdl(WON) == 2


@pytest.mark.parametrize("is_async", [False, True])
def test_a_cancelled_probe_is_not_pursued(
    stalled: syzring.Tablebase, mirror: Mirror, is_async: bool
) -> None:
    def interrupt() -> None:
        mirror.asked.wait(60)
        _thread.interrupt_main()

    async def cancel() -> None:
        task = asyncio.create_task(stalled.probe_mainline_async(promotes))
        await asyncio.to_thread(mirror.asked.wait, 60)
        task.cancel()

    # This takes one round of reads after another, and the queen's DTZ table comes late.
    promotes = "8/8/8/8/8/8/4P3/4K2k w - - 0 1"
    if is_async:
        asyncio.run(cancel())
    else:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            stalled.probe_mainline(promotes)
    mirror.gate.set()
    # These take the same rounds, so the cancelled probe would keep pace with them.
    stalled.probe_many([promotes] * 1000, best_move=True)
    stalled.probe_many(random_boards(1000, 3), dtz=False)
    stalled.probe_mainline(LOST)
    assert "/KQvK.rtbz" not in dict(mirror.reads)


def test_ctrl_c_ends_a_listing_and_hangs_up(mirror: Mirror) -> None:
    tablebase = syzring.Tablebase()
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as pool:

        def interrupt() -> None:
            with silent.accept()[0] as connection:
                _thread.interrupt_main()
                while connection.recv(4096):
                    pass

        hung_up = pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            tablebase.add_directory(f"http://127.0.0.1:{silent.getsockname()[1]}/")
        hung_up.result()
        # A listing that ran its course would have tried again.
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert tablebase.add_directory(mirror.url) == 10


def test_threads_share_a_tablebase_and_outlast_its_closing(stalled, mirror, tablebase):
    with ThreadPoolExecutor(8) as pool:
        waiting = pool.submit(stalled.probe_wdl, WON)
        assert mirror.asked.wait(60)
        stalled.close()
        mirror.gate.set()
        assert waiting.result() == 2
        stalled.add_directory(mirror.url)
        boards = random_boards(400, 3)
        assert list(pool.map(stalled.probe_dtz, boards)) == tablebase.probe_many(boards)["dtz"]


def test_ten_thousand_awaitables_are_all_answered(stalled, mirror, tablebase):
    boards = random_boards(500, 3) * 20

    async def main():
        answers = asyncio.gather(*map(stalled.probe_dtz_async, boards))
        # The loop is free while they wait.
        await asyncio.sleep(0.05)
        assert not answers.done()
        mirror.gate.set()
        return await answers

    assert asyncio.run(main()) == tablebase.probe_many(boards)["dtz"]


@pytest.mark.parametrize("name", ["probe_wdl", "probe_moves", "probe_mainline", "adjudicate"])
def test_an_awaitable_is_about_the_board_as_it_was(mirror, tablebase, name):
    board = chess.Board(LOST)
    awaitable = getattr(syzring.open_tablebase(mirror.url), f"{name}_async")(board)
    board.reset()
    assert asyncio.run(awaitable) == getattr(tablebase, name)(LOST)


def test_errors_come_when_awaited(tablebase):
    awaitable = tablebase.probe_wdl_async(chess.Board(CASTLING))
    with pytest.raises(KeyError, match="castling"):
        asyncio.run(awaitable)


def test_cancelled_awaitables_leave_their_places(stalled, mirror):
    async def main():
        before = len(os.listdir("/proc/self/fd"))
        probes = [asyncio.wait_for(stalled.probe_wdl_async(WON), 0.05) for _ in range(300)]
        errors = await asyncio.gather(*probes, return_exceptions=True)
        assert {type(error) for error in errors} == {asyncio.TimeoutError}
        assert len(os.listdir("/proc/self/fd")) < before + 50
        mirror.gate.set()
        return await stalled.probe_wdl_async(WON)

    assert asyncio.run(main()) == 2
