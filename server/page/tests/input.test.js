// FENs and links, as they are typed and pasted.

import assert from "node:assert/strict";
import { test } from "node:test";

import { readInput } from "../assets/input.js";
import { parseFen, writeFen } from "../assets/position.js";
import { AFTER_QD5, QUEEN, choose, click, line, lookUp, origin, pageTest, paste, settled, square, travel } from "./harness.js";

const BOARD = QUEEN.split(" ")[0];

pageTest("a FEN can be pasted anywhere", "", async (page) => {
  const fen = "r1bqk2r/pppp1ppp/2n2n2/2b1p3/2B1P3/5N2/PPPP1PPP/RNBQK2R w KQkq - 4 5";
  assert.equal(await paste(page, `${fen}\n`), fen);
  assert.equal(await page.innerText("#verdict"), "Unknown");
});

pageTest("a pasted link brings its variant", "", async (page) => {
  for (const [link, variant] of [
    [`${origin}/?fen=${BOARD}&variant=atomic`, "atomic"],
    [`${origin}/?fen=${BOARD}`, "standard"],
    [`https://example.org/analysis/antichess/${BOARD}_w_-_-_0_1`, "antichess"],
    [`${origin}/atomic?fen=${BOARD}`, "atomic"],
    [`example.org/editor/${BOARD}_w?color=white&variant=Antichess`, "antichess"],
  ]) {
    assert.equal(await paste(page, link), QUEEN);
    assert.equal(await page.inputValue("#variant"), variant, link);
    assert.equal(await page.getAttribute("#json", "href"), `${variant}?fen=${BOARD}_w_-_-_0_1`);
  }
});

pageTest("a position is found wherever a link or a sentence has it", "", async (page) => {
  const inPath = AFTER_QD5.replaceAll(" ", "_");
  const escaped = encodeURIComponent(AFTER_QD5);
  for (const text of [
    `https://example.org/?${inPath}`,
    `https://example.org/board#${escaped}`,
    `https://example.org/?fen=${AFTER_QD5}&flip=1`,
    `https://example.org/analysis?${new URLSearchParams({ pgn: `[SetUp "1"]\n[FEN "${AFTER_QD5}"]\n\n*` })}&tab=analysis`,
    `https://example.org/analysis?pgn=${encodeURIComponent(`[FEN "${AFTER_QD5}"]`)}`,
    `Is this lost (https://example.org/analysis/${inPath})? I think so.`,
    `After 1. Qd5, as in https://example.org/a1B2c3D4, we get <https://example.org/?fen=${escaped}>.`,
    `See [here](localhost:8888/?fen=${inPath}&variant=standard).`,
    `What about ${AFTER_QD5}? Black to move.`,
    `After 57. Qd5 we had ${AFTER_QD5}. Lost?`,
    `FEN:${AFTER_QD5} - lost, I fear`,
  ]) {
    await lookUp(page, QUEEN);
    assert.equal(await paste(page, text), AFTER_QD5, text);
    assert.equal(await page.innerText("#verdict"), "White wins", text);
  }
  const search = `?${new URLSearchParams({ pgn: `[FEN "${QUEEN}"] 1. Qd5 Kf4` })}`;
  await paste(page, `https://example.org/${search}`);
  assert.equal(await line(page), "1. Qd5 Kf4");
  for (const [own, fen] of [[search, QUEEN], [`?${inPath}`, AFTER_QD5]]) {
    await page.goto(`${origin}/${own}`);
    assert.equal(await settled(page), fen);
  }
});

test("a link's parameters give what its FEN lacks", () => {
  for (const [query, fen] of [[`${BOARD}&turn=black`, `${BOARD} b - - 0 1`], [`${BOARD}_w&halfmove_clock=95`, `${BOARD} w - - 95 1`]]) {
    assert.equal(readInput(`https://example.org/?fen=${query}`).text, fen);
  }
});

test("a FEN without its clocks is found among words", () => {
  for (const fen of [`${BOARD} b`, `${BOARD} w - -`, "4k3/8/8/8/8/8/8/4K2R w K"]) {
    for (const text of [`Is ${fen} won?`, `Try ${fen}.`]) assert.deepEqual(readInput(text), { kind: "position", text: fen });
  }
});

pageTest("a link that is refused leaves no verdict, whatever is chosen next", `?fen=${QUEEN}`, async (page) => {
  await paste(page, "https://example.org/a1B2c3D4");
  for (const variant of ["atomic", "standard"]) {
    await choose(page, variant);
    assert.equal(await page.inputValue("#variant"), variant);
    assert.equal(await page.innerText("#error"), "That link has no position in it. For a game, paste its PGN.");
    assert.equal(await page.innerText("#verdict"), "");
  }
  await page.evaluate(() => history.go(-3));
  await page.getByText("White wins").waitFor();
});

pageTest("a chosen variant overrides that of a link in the box", "", async (page) => {
  await page.fill("#fen", `https://example.org/analysis/antichess/${BOARD}`);
  assert.equal(await choose(page, "atomic"), QUEEN);
  assert.equal(await page.inputValue("#variant"), "atomic");
  assert.match(page.url(), /&variant=atomic$/);
});

pageTest("a refused variant does not stick to the next position", "", async (page) => {
  await paste(page, `https://example.org/analysis/chess960/${BOARD}`);
  assert.match(await page.innerText("#error"), /“chess960”/);
  await paste(page, AFTER_QD5);
  assert.deepEqual([await page.inputValue("#variant"), await page.innerText("#verdict")], ["standard", "White wins"]);
  await travel(page, -1);
  await page.click("#edit");
  await click(page, square("a1"));
  assert.deepEqual([await page.inputValue("#variant"), await page.innerText("#verdict")], ["standard", "White wins"]);
});

pageTest("an unknown variant is refused, and another can be chosen", `?fen=${BOARD}&variant=crazyhouse`, async (page) => {
  assert.equal(await page.innerText("#error"), "There are no tables for the variant “crazyhouse”. Choose Standard, Atomic or Antichess.");
  assert.equal(await page.innerText("#verdict"), "");
  assert.match(page.url(), /&variant=crazyhouse$/);
  await page.selectOption("#variant", "standard");
  assert.equal(await settled(page), QUEEN);
  assert.equal(await page.innerText("#verdict"), "White wins");

  await paste(page, `https://example.org/analysis/kingOfTheHill/${BOARD}`);
  assert.match(await page.innerText("#error"), /“kingOfTheHill”/);
  assert.equal(await page.inputValue("#variant"), "");
});

pageTest("what the user wrote stays text", "?variant=<b>&fen=<img src=x onerror=alert(1)>", async (page) => {
  assert.equal(await page.inputValue("#fen"), "<img src=x onerror=alert(1)>");
  assert.match(await page.innerText("#error"), /“<b>”/);
  await page.selectOption("#variant", "standard");
  await lookUp(page, `${BOARD} <b>w</b>`);
  assert.equal(await page.innerText("#error"), 'That is not a valid FEN: the side to move must be w or b, not "<b>w</b>".');
  assert.equal(await page.locator("img, #error *").count(), 0);
  assert.match((await fetch(origin)).headers.get("content-security-policy") ?? "", /^default-src 'none'/);
});

test("pasted forms of a FEN are understood", () => {
  for (const text of [
    BOARD,
    `${BOARD}/ w KQkq - 0 0`,
    `\ufeff ${BOARD}\u00a0 w\t- - 0 1\r\n`,
    `${BOARD} w - - bm Qd5; id "hmvc 7"; c0 "1. Qd5";`,
    `“${BOARD} W – – 0 1”`,
    `https://example.org/analysis/standard/${BOARD}_w_-_-_0_1?color=white`,
    `https://example.org/?${new URLSearchParams({ fen: QUEEN })}`,
  ]) {
    const input = readInput(text);
    assert.equal(input.kind, "position", text);
    assert.equal(writeFen(parseFen(input.text) ?? assert.fail(text)), QUEEN);
  }
  assert.equal(parseFen(`${BOARD} w - - hmvc 42;`)?.halfmoves, 42);
  for (const text of ["", `8/${BOARD}`, `${BOARD} x`, `${BOARD} w - - -1`, `${QUEEN} moves h1d5`]) assert.equal(readInput(text).kind, "other", text);
});

test("no position is taken from a text that may mean another", () => {
  for (const text of [`Black to move in ${BOARD}.`, `Try ${BOARD}, Black to move`, `position fen ${QUEEN} moves h1d5`, `Either ${QUEEN}, or ${AFTER_QD5}.`]) {
    assert.equal(readInput(text).kind, "other", text);
  }
  const link = `https://example.org/?fen=${BOARD}`;
  for (const text of [`[Site "${link}"] 1. e4`, `1. e4 {as in ${link}} e5`, "https://example.org/a1B2c3D4\n1. e4 e5"]) assert.equal(readInput(text).kind, "game", text);
});

test("a game is told from a position, with or without tags", () => {
  for (const text of ['[Event "?"]\n\n*', "1.e4 e5", "1. Nf3", "e4 e5 Nf3", `[FEN "${QUEEN}"]\n\n1. Qd5`, `[FEN "${BOARD} b"] 1... Kd4`]) {
    assert.equal(readInput(text).kind, "game", text);
  }
});
