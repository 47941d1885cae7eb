// What the page says about a position, and which move it calls the best.

import assert from "node:assert/strict";

import { QUEEN, answerOnce, centre, choose, lookUp, pageTest, press, probe, refuseOnce, replyOnce, settled } from "./harness.js";

pageTest("the first visit shows an example, with its cost", "", async (page) => {
  assert.equal(await page.innerText("#verdict"), "White wins");
  await page.reload();
  await settled(page);
  assert.match(await page.innerText("#cost"), /^The server answered from memory in (under a|\d+) milliseconds?\.$/);
});

pageTest("moves are grouped by their result for the mover", "", async (page) => {
  assert.equal(await lookUp(page, `[FEN "${QUEEN}"]`), QUEEN);
  assert.equal(await page.innerText("#verdict"), "White wins");
  assert.equal(await page.innerText("#reason"), "White to move. A capture, pawn move or mate in 9 half-moves (DTZ).");
  assert.equal(await page.getAttribute("#board", "aria-label"), "black king on e3, white king on f1, white queen on h1");
  assert.deepEqual(await page.locator("h3").allTextContents(), ["Winning 16", "Drawing 2"]);
  assert.equal(await page.locator("#moves .win button").first().textContent(), "Qd5 DTZ 8");

  await lookUp(page, QUEEN.replace("0 1", "95 80"));
  assert.equal(await page.innerText("#verdict"), "Draw: White would win, but for the 50-move rule");
  assert.match(await page.innerText("#reason"), /\(DTZ\)\. The 50-move clock stands at 95 half-moves, and runs out at 100\.$/);
  await lookUp(page, "8/8/8/8/8/4K3/8/5k1q w");
  assert.equal(await page.innerText("#verdict"), "Black wins");
  await lookUp(page, "7k/8/8/8/8/8/P7/K7");
  assert.match((await page.textContent("#moves .best")) ?? "", /^a[34] pawn move\nDTZ \d+$/);
});

pageTest("a distance that may be rounded is marked", "", async (page) => {
  // Generated tables are exact. Official ones give this reply.
  const exact = await probe("standard", QUEEN);
  await answerOnce(page, { ...exact, precise_dtz: null, moves: exact.moves.map((move) => ({ ...move, precise_dtz: null })) });
  await lookUp(page, QUEEN);
  assert.match(await page.innerText("#reason"), /in about 9 half-moves/);
  assert.equal(await page.locator("#moves .win button").first().textContent(), "Qd5 DTZ ~8");
});

pageTest("variants have their own rules", "?fen=6nk/8/8/8/8/8/8/K5R1&variant=atomic", async (page) => {
  assert.equal(await page.textContent("#moves .best"), "Rxg8# explodes the king");
  assert.equal(await press(page, "ArrowRight"), "8/8/8/8/8/8/8/K7 b - - 0 1");
  // Captures are forced until the game ends, so no table is needed.
  await lookUp(page, "8/8/8/8/8/8/1k6/RR6 b");
  await page.selectOption("#variant", "antichess");
  await settled(page);
  assert.deepEqual(await page.locator("h3").allTextContents(), ["Winning 2"]);
  assert.match(page.url(), /&variant=antichess$/);
});

pageTest("a game that is over says why", "", async (page) => {
  for (const [variant, fen, verdict, reason] of [
    ["standard", "k7/1Q6/1K6/8/8/8/8/8 b", "White wins", "Black is checkmated."],
    ["standard", "k7/2Q5/1K6/8/8/8/8/8 b", "Draw", "Black is stalemated."],
    ["standard", "k7/8/1K6/8/8/8/8/6B1 b", "Draw", "Neither side can win with these pieces."],
    ["atomic", "8/8/8/8/8/8/8/K7 b", "White wins", "Black’s king has exploded."],
    ["antichess", "8/8/8/8/8/8/8/k7 w", "White wins", "White has no pieces left, which wins in antichess."],
    ["antichess", "8/8/8/8/8/p7/P7/8 b", "Black wins", "Black has no legal move, which wins in antichess."],
  ]) {
    await page.selectOption("#variant", variant);
    await lookUp(page, fen);
    assert.deepEqual([await page.innerText("#verdict"), await page.innerText("#reason")], [verdict, reason]);
    assert.equal(await page.getAttribute("#forward", "aria-disabled"), "true");
  }
});

pageTest("an illegal position says who breaks which rule", "", async (page) => {
  for (const [fen, expected] of [
    ["8/8/8/8/8/8/8/8", "The board is empty."],
    ["4k3/8/8/8/8/8/8/7Q", "White’s king is missing."],
    ["k7/8/8/8/8/8/8/Q7", "White’s king is missing."],
    ["8/8/8/8/8/8/8/K6Q", "Black’s king is missing."],
    ["8/8/8/8/8/8/8/7Q", "Both kings are missing."],
    ["k6k/8/8/8/8/8/8/K7", "Black has more than one king."],
    ["k6P/8/8/8/8/8/8/K6p", "A pawn cannot stand on the first or last rank, as on h8 and h1."],
    ["4k3/4K3/8/8/8/8/8/8", "The kings cannot stand next to each other."],
    ["k7/8/8/8/8/8/8/K6Q w", "Black is in check, so it cannot be White’s move."],
    ["k7/8/8/8/8/8/8/K6q b", "White is in check, so it cannot be Black’s move."],
    ["k1b1b3/pppppppp/8/8/8/8/8/K7", "Black has more pieces than a game can give, even with promotions."],
  ]) {
    await lookUp(page, fen);
    assert.equal(await page.innerText("#error"), expected);
    assert.equal(await page.locator("#moves button, #retry:visible").count(), 0);
  }
});

pageTest("what is unknown says why", "?fen=4k3/pppp4/8/8/8/8/PPPP4/4K3", async (page) => {
  assert.equal(await page.innerText("#reason"), "White to move. There are too many pieces: Syzygy tables go up to 7, and this server’s up to 3.");
  await replyOnce(page, /endgames/, { json: { endgames: [{ name: "KQRvKQR", pieces: 6, wdl: true }] } });
  await choose(page, "atomic");
  assert.equal(await page.innerText("#reason"), "White to move. There are too many pieces: Syzygy tables go up to 6.");
  await refuseOnce(page, /endgames/, 503);
  await choose(page, "standard");
  assert.equal(await page.innerText("#reason"), "White to move. There are too many pieces: Syzygy tables go up to 7.");
  await lookUp(page, "4k3/pp6/8/8/8/8/P7/R3K3 w Q");
  assert.equal(await page.innerText("#reason"), "White to move. The tables leave out positions in which a side may still castle.");
  assert.deepEqual(await page.locator("h3").allTextContents(), ["Unknown 2", "Unknown 9"]);
  assert.equal(await page.innerText("#moves p"), "This server lacks the table for king, rook and pawn against king and two pawns.");
});

pageTest("a missing table is named with the position's own pieces", "?fen=1K1k4/1P6/8/8/8/8/r7/R7", async (page) => {
  // The search begins with Rxa2, and so first lacks the table without Black's rook.
  assert.equal(await page.innerText("#reason"), "White to move. This server lacks the table for king, rook and pawn against king and rook.");
  assert.deepEqual(await page.locator("#moves p").allTextContents(), ["This server lacks the table for king, rook and pawn against king."]);
  await replyOnce(page, /endgames/, { json: { endgames: [{ name: "KRPvKR", pieces: 5, wdl: true }] } });
  await lookUp(page, "r7/R7/8/8/8/8/1p6/1k1K4 b");
  assert.match(await page.innerText("#reason"), /has the table for king and rook against king, rook and pawn, but lacks the one for king, rook and pawn against king, which can follow\.$/);
});

pageTest("Forward and the arrow need a move that is known to be best", "", async (page) => {
  const drawn = "8/8/4k3/8/8/4K3/4P3/8 b - - 0 1";
  const report = await probe("standard", drawn);
  const [draw, ...losses] = report.moves;
  const unknown = { ...losses[0], dtz: null, category: "unknown" };
  const won = await probe("standard", QUEEN);
  const withoutDtz = won.moves.filter(({ dtz }) => dtz).map((move) => ({ ...move, dtz: null, wdl: -2, category: "maybe-loss" }));
  const slower = won.moves.filter(({ dtz }) => dtz && dtz < -8);
  const cursed = slower.map((move) => ({ ...move, category: "blessed-loss" }));
  const hidden = { ...won.moves[0], dtz: null, category: "unknown" };

  for (const [why, fen, json] of /** @type {const} */ ([
    ["no move is known", drawn, { ...report, category: "unknown", moves: [unknown] }],
    ["the draw is among the unknown moves", drawn, { ...report, moves: [unknown, ...losses] }],
    ["an unknown move may hold out longer", drawn, { ...report, category: "loss", moves: [unknown, ...losses] }],
    ["no win is known to make progress", QUEEN, { ...won, dtz: null, wdl: 2, moves: withoutDtz }],
    ["the way forward is among the unknown moves", QUEEN, { ...won, moves: [...slower, hidden] }],
    ["the way forward has no distance", QUEEN, { ...won, moves: [...slower, withoutDtz[0]] }],
    ["there is no distance to improve on", QUEEN, { ...won, dtz: null, moves: [...slower, hidden] }],
    ["a cursed win makes no progress", QUEEN, { ...won, category: "cursed-win", moves: [hidden, ...cursed] }],
  ])) {
    await answerOnce(page, json);
    await lookUp(page, fen);
    assert.equal(await page.locator(".arrow, .best").count(), 0, why);
    assert.equal(await press(page, "ArrowRight"), fen, why);
    await page.click("#forward", { force: true });
    assert.equal(await settled(page), fen, why);
  }

  await answerOnce(page, { ...won, moves: [won.moves[0], { ...slower[0], dtz: null, category: "unknown" }] });
  await lookUp(page, QUEEN);
  assert.equal(await page.getAttribute(".arrow", "data-uci"), "h1d5");

  await answerOnce(page, { ...report, moves: [unknown, draw] });
  await lookUp(page, drawn);
  assert.equal(await page.locator(".arrow").count(), 1);
  assert.equal(await press(page, "ArrowRight"), "8/8/8/4k3/8/4K3/4P3/8 w - - 1 2");
});

pageTest("the move under the pointer is not drawn as the best", `?fen=${QUEEN}`, async (page) => {
  await page.hover("#moves .draw button");
  assert.equal(await page.getAttribute(".arrow", "data-uci"), "h1d5");
  assert.equal(await page.locator(".pointed.draw").count(), 1);

  const { x, y } = await centre(page, "#moves li:nth-child(2) button");
  await page.mouse.click(x, y);
  const [best] = (await probe("standard", await settled(page))).moves;
  await page.locator("#moves button:not(.best):hover").waitFor();
  assert.equal(await page.getAttribute(".arrow", "data-uci"), best.uci);
  assert.equal(await page.locator(".pointed").count(), 0, "the pointer has not moved to the new move under it");
});
