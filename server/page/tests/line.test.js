// Playing moves, and walking through them with the page's buttons, its keys and the browser's own.

import assert from "node:assert/strict";
import { test } from "node:test";

import { parseFen, play, writeFen } from "../assets/position.js";
import { AFTER_QD5, PHONE, QUEEN, centre, click, drag, line, lookUp, origin, pageTest, press, probe, settled, square } from "./harness.js";

/** @import { Page } from "playwright-core" */

const PROMOTING = "?fen=8/1P6/k7/8/1K6/8/8/8";

/** Presses the browser's Back or Forward, which may pass over entries. @param {Page} page @param {1 | -1} step */
async function travel(page, step) {
  const left = await page.inputValue("#fen");
  await page.evaluate((it) => history.go(it), step);
  await page.waitForFunction((fen) => document.querySelector("textarea")?.value !== fen, left);
  return settled(page);
}

pageTest("a line can be walked, reloaded and shared", `?fen=${QUEEN}`, async (page) => {
  assert.equal(await click(page, "#moves .best"), AFTER_QD5);
  await page.click("#moves .best");
  await page.reload();
  await settled(page);
  assert.equal(await line(page), "1. Qd5 Kf4");
  assert.equal(await travel(page, -1), AFTER_QD5);

  await page.click("#share");
  await page.getByText("Copied").waitFor();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(link, `${origin}/?fen=8/8/8/3Q4/8/4k3/8/5K2_b_-_-_1_1`);
  assert.equal(await click(page, "#back"), QUEEN);
  await page.goto(link);
  assert.equal(await settled(page), AFTER_QD5);
});

pageTest("the browser's Back never goes forward in the game", "", async (page) => {
  const example = await settled(page);
  await lookUp(page, QUEEN);
  await press(page, "ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight");
  const played = await line(page);
  assert.equal(await press(page, "ArrowLeft", "ArrowLeft", "ArrowLeft"), AFTER_QD5);
  assert.equal(await travel(page, -1), QUEEN);
  assert.equal(await line(page), played);
  assert.equal(await travel(page, 1), AFTER_QD5);

  await press(page, "End", "Home");
  assert.equal(await travel(page, -1), example);
});

pageTest("the keyboard is enough", "", async (page) => {
  await page.keyboard.press("/");
  await page.keyboard.type(QUEEN);
  assert.equal(await press(page, "Enter"), QUEEN);
  assert.equal(await press(page, "ArrowDown", "Enter"), AFTER_QD5);
  assert.match(await press(page, "Enter"), / w - - 2 2$/, "the focus is on the new best move");
  assert.equal(await press(page, "ArrowLeft"), AFTER_QD5);
  await press(page, "l", "End");
  assert.equal(await page.innerText("#reason"), "Black is checkmated.");
  assert.equal(await press(page, "Home"), QUEEN);
  assert.equal(await press(page, "ArrowRight"), AFTER_QD5);
  assert.equal(await page.locator("#line button").count(), 9);
}, { colorScheme: "dark" });

pageTest("a double click plays one move", `?fen=${QUEEN}`, async (page) => {
  const { x, y } = await centre(page, "#moves .best");
  await page.mouse.move(x, y);
  // The answer comes between the two clicks, so the second lands on a new move.
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    assert.equal(await settled(page), AFTER_QD5);
  }
  await page.mouse.click(x, y);
  assert.equal(await line(page), "1. Qd5 Kf4");
});

pageTest("on a phone, taps on the board move and promote", PROMOTING, async (page) => {
  await page.tap("#flip");
  await page.tap(square("b7"));
  await page.tap(square("b8"));
  await page.getByRole("button", { name: "queen: Drawing" }).waitFor();
  await page.getByRole("button", { name: "rook: Winning" }).tap();
  assert.equal(await settled(page), "1R6/8/k7/8/1K6/8/8/8 b - - 0 1");
  await page.tap("#back");
  await settled(page);
  await page.tap(square("b4"));
  assert.equal(await page.locator(".target").count(), 6);
}, PHONE);

for (const [tool, options] of Object.entries({ "the mouse": {}, "a finger": PHONE })) {
  pageTest(`moves are dragged with ${tool}`, `?fen=${QUEEN}`, async (page) => {
    for (const [from, to] of [[square("h1"), square("a2")], [square("e3"), square("e1")], [square("h1"), "h1"]]) {
      await drag(page, from, to);
      assert.equal(await settled(page), QUEEN, "a move that is illegal, out of turn or off the board");
    }
    await drag(page, square("h1"), square("d5"), async () => {
      await page.locator("#dragged").waitFor();
      assert.equal(await page.locator(".target").count(), 15);
    });
    assert.equal(await settled(page), AFTER_QD5);
    await page.click("#flip");
    await drag(page, square("e3"), square("f4"));
    assert.equal(await line(page), "1. Qd5 Kf4");
    assert.equal(await page.locator("#dragged").count(), 0);
    assert.equal(await page.evaluate(() => scrollY), 0);
  }, options);
}

pageTest("a dragged pawn asks what it promotes to", PROMOTING, async (page) => {
  await drag(page, square("b7"), square("b8"));
  await page.getByRole("button", { name: "rook: Winning" }).click();
  assert.equal(await line(page), "1. b8=R");
});

pageTest("a finger on an empty square scrolls the page", `?fen=${QUEEN}`, async (page) => {
  await drag(page, square("a1"), square("a8"));
  await page.waitForFunction(() => scrollY > 0);
  assert.equal(await settled(page), QUEEN);
}, PHONE);

test("special moves are played by the rules", async () => {
  for (const [variant, fen, san, expected] of [
    ["standard", "r3k2r/8/8/8/8/8/8/R3K2R w KQkq - 0 1", "O-O", "r3k2r/8/8/8/8/8/8/R4RK1 b kq - 1 1"],
    ["standard", "r3k2r/8/8/8/8/8/8/R3K2R b KQkq - 0 1", "O-O-O", "2kr3r/8/8/8/8/8/8/R3K2R w KQ - 1 2"],
    ["standard", "r3k2r/8/8/8/8/8/8/R3K2R w KQkq - 0 1", "Rxa8+", "R3k2r/8/8/8/8/8/8/4K2R b Kk - 0 1"],
    ["standard", "k7/8/8/8/3p4/8/4P3/K7 w - - 5 1", "e4", "k7/8/8/8/3pP3/8/8/K7 b - e3 0 1"],
    ["standard", "k7/8/8/8/3pP3/8/8/K7 b - e3 0 1", "dxe3", "k7/8/8/8/8/4p3/8/K7 w - - 0 2"],
    ["atomic", "k7/8/8/8/3pPP2/8/3N4/K7 b - e3 0 1", "dxe3", "k7/8/8/8/5P2/8/8/K7 w - - 0 2"],
    ["antichess", "7R/8/8/8/8/8/p7/8 b - - 0 1", "a1=K", "7R/8/8/8/8/8/8/k7 w - - 0 2"],
  ]) {
    const move = (await probe(variant, fen)).moves.find((it) => it.san === san) ?? assert.fail(san);
    assert.equal(writeFen(play(parseFen(fen) ?? assert.fail(fen), move, variant)), expected);
  }
});
