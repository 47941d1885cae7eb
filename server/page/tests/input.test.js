// FENs and links, as they are typed and pasted.

import assert from "node:assert/strict";
import { test } from "node:test";

import { readInput } from "../assets/input.js";
import { parseFen, writeFen } from "../assets/position.js";
import { QUEEN, lookUp, origin, pageTest, paste, settled } from "./harness.js";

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
  await paste(page, "https://example.org/a1B2c3D4");
  assert.equal(await page.innerText("#error"), "That link has no position in it. For a game, paste its PGN.");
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
    assert.equal(writeFen(parseFen(input.fen) ?? assert.fail(text)), QUEEN);
  }
  assert.equal(parseFen(`${BOARD} w - - hmvc 42;`)?.halfmoves, 42);
  for (const text of ["", `8/${BOARD}`, `${BOARD} x`, `${BOARD} w - - -1`, `${QUEEN} moves h1d5`]) assert.equal(readInput(text).kind, "other", text);
});

test("a game is told from a position, with or without tags", () => {
  for (const text of ['[Event "?"]\n\n*', "1.e4 e5", "1. Nf3", "e4 e5 Nf3", `[FEN "${QUEEN}"]\n\n1. Qd5`, `[FEN "${BOARD} b"] 1... Kd4`]) {
    assert.equal(readInput(text).kind, "game", text);
  }
});
