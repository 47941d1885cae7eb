// Playing moves, and walking through them with the page's buttons, its keys and the browser's own.

import assert from "node:assert/strict";
import { test } from "node:test";

import { parseFen, play, writeFen } from "../assets/position.js";
import { AFTER_QD5, PHONE, QUEEN, centre, choose, click, drag, line, lookUp, origin, pageTest, press, probe, settled, square, travel } from "./harness.js";

const PROMOTING = "?fen=8/1P6/k7/8/1K6/8/8/8";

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

for (const keys of [
  "ArrowRight ArrowRight ArrowRight",
  "ArrowRight ArrowRight ArrowRight ArrowRight ArrowRight ArrowLeft ArrowLeft ArrowLeft",
  "ArrowRight ArrowRight ArrowRight ArrowLeft ArrowLeft ArrowUp Enter ArrowRight",
  "ArrowRight l End",
]) {
  pageTest(`the browser's Forward retraces its Back after: ${keys}`, "", async (page) => {
    const example = await settled(page);
    await lookUp(page, QUEEN);
    await press(page, ...keys.split(" "));
    const played = await line(page);
    const seen = [[await lookUp(page, "8/8/8/8/8/4k3/8/5K1R"), ""]];
    while (seen[0][0] !== example) seen.unshift([await travel(page, -1), await line(page)]);
    assert.deepEqual(seen[1], [QUEEN, played]);
    for (const place of seen.slice(1)) assert.deepEqual([await travel(page, 1), await line(page)], place);
  });
}

pageTest("the line stays whole after a jump back to its start", `?fen=${QUEEN}`, async (page) => {
  const end = await press(page, "ArrowRight", "ArrowRight", "ArrowRight");
  const played = await line(page);
  assert.equal(await travel(page, -3), QUEEN);
  for (let ply = 1; ply <= 3; ply++) {
    await travel(page, 1);
    assert.equal(await line(page), played);
  }
  assert.equal(await settled(page), end);
});

pageTest("after a variant is chosen the keys play moves", `?fen=${QUEEN}&variant=atomic`, async (page) => {
  await choose(page, "standard");
  assert.equal(await press(page, "ArrowDown", "Enter"), AFTER_QD5);
  // The selector keeps the focus if it is closed without a change, or stepped through by key.
  await page.focus("#variant");
  assert.match(await press(page, "ArrowRight"), / w - - 2 2$/);
  assert.equal(await page.inputValue("#variant"), "standard");
  await page.focus("#variant");
  await press(page, "ArrowDown", "ArrowDown");
  assert.equal(await page.inputValue("#variant"), "antichess");
  assert.match(await press(page, "ArrowUp", "ArrowUp", "ArrowRight"), / b - - 3 2$/);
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

for (const [what, clicks, gapMs, plies] of /** @type {const} */ ([["a double click plays one move", 2, 120, 1], ["each of six quick clicks plays a move", 6, 400, 6]])) {
  pageTest(what, `?fen=${QUEEN}`, async (page) => {
    const point = await centre(page, "#moves .best");
    const mouse = await page.context().newCDPSession(page);
    const startMs = Date.now();
    // The events carry their own times. The answer comes between two clicks, so each lands on a new move.
    for (let clickCount = 1; clickCount <= clicks; clickCount++) {
      for (const type of /** @type {const} */ (["mousePressed", "mouseReleased"])) {
        await mouse.send("Input.dispatchMouseEvent", { type, ...point, button: "left", clickCount, timestamp: (startMs + clickCount * gapMs) / 1000 });
      }
      await settled(page);
    }
    assert.equal(await page.locator("#line button").count(), plies);
  });
}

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
    assert.equal(writeFen(play(parseFen(fen) ?? assert.fail(fen), move.uci, variant)), expected);
  }
});
