"""Other programs find in a labelled file what they found in the input, and the labels."""

import io
import json
import os
import subprocess

import chess.pgn
import pandas
import pytest

FEN = "8/8/4k3/8/8/4K3/4P3/8 w - - 0 1"
TAGS = f'[Event "Practice"]\n[Result "*"]\n[SetUp "1"]\n[FEN "{FEN}"]\n'
GAMES = {
    "plain": "\n1. Ke4 Kd6 *\n",
    "clocks": "\n1. Ke4 {[%clk 0:01:02]} 1... Kd6 {[%clk 0:00:58]} *\n",
    "study": "\n{Hold it.} 1. Kd3!? $1 {Aside.} (1. Ke4 Kd6 (1... Kf6)) 1... Kd5 *\n",
    "to the line's end": "\n1. Ke4 ; forward\n1... Kd6 *\n",
    "long": "\n" + " ".join(f"{n}. Kd3 Kd6 {n + 1}. Ke3 Ke6" for n in (1, 3)) + " *\n",
    "diagram": "",
}
every_game = pytest.mark.parametrize(
    "text", [TAGS + it for it in GAMES.values()], ids=GAMES
)

CHESS_JS = """
const game = new (require("chess.js").Chess)();
game.loadPgn(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify([game.fen(), game.history(), game.getComments().map((it) => it.comment)]));
"""


def run(*command, text):
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def label(text, form="pgn"):
    flags = ["--format", form, "--standard", os.environ["TABLES"]]
    return run(
        os.environ["SYZRING"], "label", "-", "--out", "-", *flags, text=text
    ).stdout


def nodes(node):
    yield node
    for child in node.variations:
        yield from nodes(child)


def read_game(text):
    game = chess.pgn.read_game(io.StringIO(text))
    assert not game.errors
    return game


def comment(node):
    return " ".join(node.comments) if hasattr(node, "comments") else node.comment


@every_game
def test_python_chess_reads_the_same_game_with_one_note_on_each_position(text):
    before, after = read_game(text), read_game(label(text))
    assert after.headers == before.headers
    for old, new in zip(nodes(before), nodes(after), strict=True):
        assert (new.board(), new.clock()) == (old.board(), old.clock())
        assert comment(new).startswith("tb: ") and comment(new).count("tb:") == 1
        assert comment(new).endswith(comment(old)) and new.nags >= old.nags


@every_game
def test_a_game_that_python_chess_has_saved_gets_the_same_notes_again(text):
    saved = read_game(label(text)).accept(chess.pgn.StringExporter(columns=40))
    notes = [
        [(comment(node), node.nags) for node in nodes(read_game(it))]
        for it in (saved, label(saved))
    ]
    assert notes[0] == notes[1]


@every_game
def test_chess_js_reads_the_same_game_with_one_note_on_each_position(text):
    before, after = (
        json.loads(run("node", "-e", CHESS_JS, text=it).stdout)
        for it in (text, label(text))
    )
    assert after[:2] == before[:2]
    assert [it[:4] for it in after[2]] == ["tb: "] * (len(before[1]) + 1)


@every_game
def test_pgn_extract_reads_the_same_game_and_its_copy_keeps_one_note_each(text):
    labelled = label(text)
    # It does not know comments that end with the line.
    text = text.replace("; forward", "")
    bare = [run("pgn-extract", "-s", "-C", "-N", text=it) for it in (text, labelled)]
    assert bare[0].stdout == bare[1].stdout
    assert len(bare[1].stderr) <= len(bare[0].stderr)
    if text.endswith("*\n"):
        saved = run("pgn-extract", "-s", "-w", "40", text=labelled).stdout
        assert label(saved).count("tb:") == labelled.count("tb:") > 0


FRAME = pandas.DataFrame(
    {
        "eval": ["#+5", "0", "#-3"],
        "fen": [FEN, "8/8/4k3/8/8/4K3/4P3/8 b - -", "8/8/8/4k3/8/8/8/R3K3 w - -"],
        "note\n(free text)": [
            'the "box, then mate" drill',
            "two\nlines;\t|",
            "C:\\é\\",
        ],
        "halfmove_clock": [None, 0, 95],
        **{f"feature_{number}": [number, None, 0.5] for number in range(8000)},
    }
)


@pytest.mark.parametrize("form", [",", ";", "\t", "json", "jsonl"])
def test_pandas_reads_the_same_table_with_the_labels_after_it(form):
    if form.startswith("json"):
        layout = {"orient": "records", "lines": form == "jsonl"}
        text, read, name = FRAME.to_json(**layout), pandas.read_json, form
    else:
        layout = {"sep": form}
        text, read, name = FRAME.to_csv(**layout), pandas.read_csv, "csv"
    before, after = (
        read(io.StringIO(it), **layout) for it in (text, label(text, name))
    )
    pandas.testing.assert_frame_equal(after.iloc[:, : before.shape[1]], before)
    assert list(after["tb_category"]) == ["win", "draw", "cursed-win"]
    assert list(after["tb_dtz"]) == [5, 0, 27]
