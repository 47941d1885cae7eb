// Setting up a position by hand.

import assert from "node:assert/strict";

import { PHONE, PROBES, QUEEN, click, drag, hold, line, pageTest, press, refuseOnce, settled, square } from "./harness.js";

const START = `?fen=${QUEEN}`;
const KING_AND_PAWN = "8/8/4k3/8/8/4K3/4P3/8 w - - 0 1";

/** @param {string} piece */
function inPalette(piece) {
  return `#palette [data-piece="${piece}"]`;
}

for (const [tool, options] of Object.entries({ "the mouse": {}, "a finger": PHONE })) {
  pageTest(`king and pawn against king is set up by dragging with ${tool}`, START, async (page) => {
    await page.click("#edit");
    await click(page, "#clear");
    assert.equal(await page.innerText("#error"), "The board is empty.");
    await drag(page, inPalette("K"), square("e3"));
    await settled(page);
    assert.equal(await page.innerText("#error"), "Black’s king is missing.");
    await drag(page, inPalette("k"), square("a8"));
    await drag(page, square("a8"), square("e6"));
    await drag(page, inPalette("P"), square("e2"));
    await drag(page, inPalette("q"), square("h8"));
    await drag(page, square("h8"), "h1");
    assert.equal(await settled(page), KING_AND_PAWN);
    assert.equal(await page.innerText("#verdict"), "White wins");
    await page.selectOption("#turn", "b");
    assert.equal(await settled(page), KING_AND_PAWN.replace("w", "b"));
    assert.equal(await page.innerText("#verdict"), "Draw");

    await page.click("#done");
    await drag(page, square("e6"), square("e5"));
    assert.equal(await line(page), "1… Ke5");
  }, options);
}

pageTest("taps put the chosen piece on a square, and take it off", START, async (page) => {
  await page.tap("#edit");
  // The king moves, since a side has only one. A second tap takes the rook off again.
  for (const [piece, ...squares] of [["k", "e6"], ["K", "e3"], ["P", "e2"], ["r", "a8", "a8"], ["", "h1"]]) {
    await page.tap(inPalette(piece));
    assert.equal(await page.getAttribute(inPalette(piece), "aria-pressed"), "true");
    for (const name of squares) await page.tap(square(name));
  }
  assert.equal(await settled(page), KING_AND_PAWN);
}, PHONE);

pageTest("in antichess a side may have two kings", `${START}&variant=antichess`, async (page) => {
  await page.click("#edit");
  assert.equal(await click(page, square("a8")), "K7/8/8/8/8/4k3/8/5K1Q w - - 0 1");
  assert.equal(await page.inputValue("#variant"), "antichess");
});

pageTest("a position is set up with the keyboard", "?fen=8/8/8/8/4Q3/8/8/8", async (page) => {
  await press(page, "e");
  assert.equal(await page.getByRole("button", { name: "e4, white queen" }).and(page.locator(":focus")).count(), 1);
  await press(page, "Delete", "ArrowUp", "ArrowUp", "k", "ArrowDown", "ArrowDown", "ArrowDown", "Enter");
  assert.equal(await press(page, "f", "ArrowUp", "P"), KING_AND_PAWN);
  await press(page, "Escape");
  assert.equal(await page.getByRole("button", { name: "Set up" }).and(page.locator(":focus")).count(), 1);
  assert.match(await press(page, "ArrowRight"), / b /);
});

pageTest("one Back undoes a whole sitting, and a move from the list ends one", START, async (page) => {
  await press(page, "ArrowRight");
  await page.click("#edit");
  for (const name of ["a1", "a2", "a3"]) await click(page, square(name));
  await page.goBack();
  await settled(page);
  assert.equal(await line(page), "1. Qd5");

  await page.click("#edit");
  await click(page, "#moves .best");
  assert.equal(await page.isVisible("#palette"), false);
});

pageTest("setting up goes on while replies are slow or fail", START, async (page) => {
  await page.click("#edit");
  await refuseOnce(page, PROBES, 500);
  await click(page, square("a1"));
  assert.equal(await page.innerText("#error"), "The server could not read its tables.");
  const release = await hold(page, PROBES);
  await drag(page, square("e3"), square("e6"));
  await drag(page, square("a1"), square("e3"));
  await drag(page, square("h1"), "h1");
  await drag(page, inPalette("P"), square("e2"));
  release();
  assert.equal(await settled(page), KING_AND_PAWN);
  assert.equal(await page.innerText("#verdict"), "White wins");
});
