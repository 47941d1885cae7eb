// Pasted games.

import assert from "node:assert/strict";

import { AFTER_QD5, QUEEN, ask, choose, click, hold, line, lookUp, pageTest, paste, press, probe, refuseOnce, settled, travel } from "./harness.js";

/** @import { Page } from "playwright-core" */

const BATCH = /\/batch$/;
const DRAWN = "8/8/4k3/8/8/4K3/4P3/8 b - - 0 1";
const NO_GAME = "That cannot be read as a game. A PGN begins with its tags, or with a numbered move.";
const PGN = `[Event "Club night"]
[FEN "${DRAWN}"]

1... Kd5 ; a comment to the end of the line
2. Kf4 Ke6 3. Ke4 1-0
`;

/** A line of the server's reply. @param {string} fen @param {string | null} played @param {object} [others] */
async function record(fen, played, others = {}) {
  return { ...(await probe("standard", fen)), game: 1, variant: "standard", fen, played, slip: false, ...others };
}

/** A game that comes down from four pieces, and in which White then hangs the queen. */
async function hungQueen() {
  return [
    await record("8/8/8/8/8/3k4/4R3/5K1Q b - - 0 40", "d3e3", { category: "unknown", moves: [{ uci: "d3e3", san: "Ke3", category: "unknown" }] }),
    await record(QUEEN.replace("0 1", "0 41"), "h1e4", { slip: true }),
    await record("8/8/8/8/4Q3/4k3/8/5K2 b - - 1 41", "e3e4"),
    await record("8/8/8/8/4k3/8/8/5K2 w - - 0 42", null),
  ];
}

/** @param {Page} page @param {object[]} records */
async function replyWith(page, records) {
  const body = records.map((it) => `${JSON.stringify(it)}\n`).join("");
  await page.route(BATCH, (route) => route.fulfill({ body, contentType: "application/x-ndjson" }));
}

/** @param {Page} page */
async function note(page) {
  return (await page.innerText("#game-note")).replaceAll("\u00a0", " ");
}

pageTest("the server reads a pasted game", "", async (page) => {
  assert.equal(await paste(page, PGN), DRAWN);
  assert.equal(await line(page), "1… Kd5?? 2. Kf4 Ke6 3. Ke4");
  assert.equal(await note(page), "The game has 1 slip within the tables.\n1… Kd5?? throws away the draw. Ke5 would have held it.");
  await paste(page, "1. e4 e5 2. Nf3");
  assert.equal(await page.innerText("#error"), "This game never reaches the tables: more than seven pieces stay on the board.");
});

pageTest("a game opens at its first position in the tables, with its slips marked", "", async (page) => {
  await replyWith(page, await hungQueen());
  const request = page.waitForRequest(BATCH);
  assert.equal(await lookUp(page, PGN), QUEEN.replace("0 1", "0 41"));
  assert.equal((await request).postData(), PGN, "the box keeps the line breaks");
  assert.equal(await line(page), "41. Qe4+?? Kxe4");
  await press(page, "ArrowRight");
  assert.match(await note(page), /^41\. Qe4\+\?\? throws away the win\. Qd5, \S+, \S+, \S+ or 12 other moves would have held it\.$/);
  await page.reload();
  await settled(page);
  assert.equal(await page.locator("#line .slip").count(), 1);
});

pageTest("the game is kept while other moves are tried", "", async (page) => {
  await replyWith(page, await hungQueen());
  const start = await paste(page, PGN);
  for (const wayBack of ["text=Back to the game", "#game-links .slip"]) {
    await click(page, "#moves .best");
    assert.equal(await line(page), "41. Qd5");
    assert.equal(await click(page, wayBack), start);
    assert.equal(await line(page), "41. Qe4+?? Kxe4");
  }
  await click(page, "#moves .best");
  await press(page, "ArrowLeft");
  await click(page, "#moves button:has-text('Qe4+')");
  assert.equal(await line(page), "41. Qe4+?? Kxe4");
});

pageTest("a game's own variant counts", "", async (page) => {
  await replyWith(page, [await record(QUEEN, null, { variant: "atomic" })]);
  await paste(page, PGN);
  assert.equal(await page.inputValue("#variant"), "atomic");
  assert.equal(await note(page), "The game reaches the tables only in its last position.");
});

pageTest("a game without a variant is standard chess, until another is chosen", "", async (page) => {
  await choose(page, "atomic");
  await paste(page, PGN);
  assert.equal(await page.inputValue("#variant"), "standard");
  await press(page, "ArrowRight");
  // This server has no atomic tables.
  assert.equal(await choose(page, "atomic"), PGN);
  assert.equal(await page.inputValue("#variant"), "atomic");
  assert.match(await page.innerText("#error"), /^This game never reaches the tables/);
  await page.reload();
  await settled(page);
  assert.equal(await choose(page, "standard"), DRAWN);
  assert.equal(await line(page), "1… Kd5?? 2. Kf4 Ke6 3. Ke4");
});

pageTest("a chosen variant overrides the game's tag", "", async (page) => {
  await paste(page, `[Variant "Atomic"]\n${PGN}`);
  assert.equal(await page.inputValue("#variant"), "atomic");
  await choose(page, "standard");
  assert.equal(await page.inputValue("#variant"), "standard");
  assert.equal(await line(page), "1… Kd5?? 2. Kf4 Ke6 3. Ke4");
});

pageTest("a game goes on after a null move", "", async (page) => {
  const [passed, last] = ["8/8/8/3Q4/8/4k3/8/5K2 w - - 2 2", "8/8/8/8/2Q5/4k3/8/5K2 b - - 3 2"];
  await replyWith(page, [await record(QUEEN, "h1d5"), await record(AFTER_QD5, "0000"), await record(passed, "d5c4"), await record(last, null)]);
  await paste(page, PGN);
  assert.equal(await line(page), "1. Qd5 -- 2. Qc4");
  assert.equal(await press(page, "ArrowRight", "ArrowRight"), passed);
  assert.equal(await press(page, "ArrowRight"), last);
});

pageTest("a game that cannot be read to its end is not judged", "", async (page) => {
  const unjudged = (await hungQueen()).map((it) => ({ ...it, slip: null }));
  await replyWith(page, [...unjudged, { error: "illegal move <b>Ke9</b>", fen: "Ke9", game: 1 }]);
  await paste(page, PGN);
  assert.equal(await line(page), "41. Qe4+ Kxe4");
  assert.equal(await note(page), "The game is not judged, since it cannot be read to its end. Illegal move <b>Ke9</b>.");
});

pageTest("a game whose wins are in doubt is not said to be flawless", "", async (page) => {
  await replyWith(page, (await hungQueen()).map((it, ply) => ({ ...it, slip: false, category: ply === 0 ? "maybe-win" : "draw" })));
  await paste(page, PGN);
  assert.match(await note(page), /cannot be judged/);
});

pageTest("the page says when it shows only a part of the text", "", async (page) => {
  const [first, last] = [await record(QUEEN, "h1d5"), await record(AFTER_QD5, null)];
  /** @param {number} game */
  const numbered = (game) => [first, last].map((it) => ({ ...it, game }));
  for (const [text, records, expected] of /** @type {[string, object[], string][]} */ ([
    [PGN, [...numbered(1), ...numbered(2)], "The text has several games. Only game 1 is shown, the first to reach the tables."],
    [PGN + PGN, numbered(1), "The text has several games. Only game 1 is shown, the first to reach the tables."],
    [PGN + PGN, numbered(2), "The text has several games. Only game 2 is shown, the first to reach the tables."],
    [PGN, [{ error: "illegal move Ke9", fen: "Ke9", game: 1 }, ...numbered(2)], "The text has several games. Only game 2 is shown, the first to reach the tables. Part of the text could not be read. Illegal move Ke9."],
  ])) {
    await replyWith(page, records);
    assert.equal(await paste(page, text), QUEEN);
    assert.equal(await line(page), "1. Qd5");
    assert.equal(await note(page), `The game has no slips within the tables. ${expected}`);
  }
});

pageTest("a game that cannot be opened says why, in place of the last answer", `?fen=${QUEEN}`, async (page) => {
  await press(page, "ArrowRight");
  const [outside] = await hungQueen();
  for (const [text, records, expected] of /** @type {[string, object[], string][]} */ ([
    [PGN + PGN, [], "None of these games reaches the tables: more than seven pieces stay on the board."],
    [PGN, [outside], "This game never reaches the tables: this server has none for the endgames that arise."],
    [PGN, [{ error: "illegal position: missing king", fen: "8/8/8/8/8/8/8/K7", game: 1 }], "Part of the text could not be read. Black’s king is missing."],
    [PGN, [{ error: "the disks did not answer within 30s", fen: QUEEN, game: 1 }], "The server could not read its tables."],
    [`${QUEEN}\n1. Qd5`, [await probe("standard", QUEEN)], NO_GAME],
    ["e4 e5", [{ error: "invalid FEN: the board must be 8 ranks", fen: "e4 e5" }], NO_GAME],
  ])) {
    await replyWith(page, records);
    assert.equal(await paste(page, text), text);
    assert.equal(await page.innerText("#error"), expected);
    assert.equal(await page.innerText("#answer"), "");
    assert.equal(await page.getAttribute("#board", "aria-label"), "An empty board");
    assert.equal(await travel(page, -1), AFTER_QD5);
  }
  await refuseOnce(page, BATCH, 404, "batches are turned off on this server\n");
  await paste(page, PGN);
  assert.equal(await page.innerText("#error"), "This server does not read games. Paste a FEN, or set up the position.");
  await travel(page, -1);
  assert.equal(await line(page), "1. Qd5");
});

pageTest("a game that meets a busy or slow server opens all the same", "", async (page) => {
  await replyWith(page, await hungQueen());
  const release = await hold(page, BATCH);
  await refuseOnce(page, BATCH, 503);
  await paste(page, PGN);
  assert.equal(await page.innerText("#error"), "The server is busy.");
  await page.click("#retry");
  assert.equal(await page.innerText("#wait"), "Reading the game…");
  await page.keyboard.press("End");
  release();
  assert.match(await settled(page), / 0 42$/);
});

pageTest("a slow game does not replace a newer position", "", async (page) => {
  await hold(page, BATCH);
  const sent = page.waitForRequest(BATCH);
  await ask(page, PGN);
  await sent;
  const cancelled = page.waitForEvent("requestfailed");
  assert.equal(await lookUp(page, QUEEN), QUEEN);
  assert.match((await cancelled).url(), BATCH);
  assert.equal(await page.innerText("#error"), "");
});
