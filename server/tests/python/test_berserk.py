"""berserk, the Python client of Lichess, needs nothing but the server's URL."""

import berserk
import pytest

from conftest import QUEEN


@pytest.fixture(params=["anonymous", "with a token"])
def client(request: pytest.FixtureRequest, url: str) -> berserk.Client:
    session = None if request.param == "anonymous" else berserk.TokenSession("lip_example")
    return berserk.Client(session, tablebase_url=url)


def test_standard(client: berserk.Client) -> None:
    reply = client.tablebase.standard(QUEEN)
    assert (reply["category"], reply["dtz"], reply["dtm"]) == ("win", 9, None)
    assert (reply["moves"][0]["san"], reply["moves"][0]["category"]) == ("Qd5", "loss")


def test_atomic(client: berserk.Client) -> None:
    best = client.tablebase.atomic("6nk/8/8/8/8/8/8/K5R1 w - - 0 1")["moves"][0]
    assert (best["uci"], best["variant_loss"]) == ("g1g8", True)


def test_antichess(client: berserk.Client) -> None:
    # Captures are forced until the game ends, so no table is needed.
    reply = client.tablebase.antichess("8/8/8/8/8/8/1k6/RR6 b - - 0 1")
    assert reply["category"] == "win"
    moves = {move["san"]: move["category"] for move in reply["moves"]}
    assert moves == {"Kxa1": "loss", "Kxb1": "loss"}


def test_an_error_reaches_the_caller(client: berserk.Client) -> None:
    with pytest.raises(berserk.exceptions.ResponseError) as caught:
        client.tablebase.standard("8/8/8/8/8/8/8/8 w - - 0 1")
    assert caught.value.status_code == 400
