// Replies that are slow, and replies that fail.

import assert from "node:assert/strict";

import { AFTER_QD5, PHONE, PROBES, QUEEN, ask, centre, click, drag, hold, line, lookUp, pageTest, press, refuseOnce, replyOnce, settled, square } from "./harness.js";

/** @import { Page } from "playwright-core" */

const START = `?fen=${QUEEN}`;

/** Presses keys without waiting for any answer. @param {Page} page @param {string[]} keys */
async function hurry(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

pageTest("during a wait the old answer is gone, and the wait is shown", START, async (page) => {
  const release = await hold(page, PROBES);
  await page.click("#moves .best");
  assert.equal(await page.inputValue("#fen"), AFTER_QD5);
  assert.equal(await page.getByRole("status").innerText(), "Looking it up…");
  assert.equal((await page.textContent("#summary"))?.trim(), "");
  assert.equal(await page.locator("#moves button, .arrow").count(), 0);
  assert.equal(await page.title(), "syzring");
  release();
  await settled(page);
  assert.equal(await page.innerText("#verdict"), "White wins");
  assert.equal(await page.innerText("#wait"), "");
});

for (const [keys, expected] of Object.entries({
  "ArrowRight ArrowRight ArrowRight": / b - - 3 2$/,
  "ArrowRight ArrowRight ArrowRight ArrowLeft": / w - - 2 2$/,
  "ArrowRight ArrowRight ArrowRight Home": / w - - 0 1$/,
  "ArrowDown Enter Enter Enter": / b - - 3 2$/,
  "ArrowRight ArrowDown Enter": / w - - 2 2$/,
  "ArrowRight l End": / b - - 9 5$/,
  "l End": / b - - 9 5$/,
})) {
  pageTest(`keys count during a wait: ${keys}`, START, async (page) => {
    const release = await hold(page, /\/standard/);
    await hurry(page, ...keys.split(" "));
    release();
    assert.match(await settled(page), expected);
  });
}

pageTest("a key that is held down does not pile up moves", START, async (page) => {
  const release = await hold(page, PROBES);
  for (let repeats = 0; repeats < 6; repeats++) await page.keyboard.down("ArrowRight");
  release();
  await settled(page);
  assert.equal(await line(page), "1. Qd5 Kf4");
});

pageTest("a known line can be walked without any reply", START, async (page) => {
  await press(page, "l");
  await hold(page, PROBES);
  await hurry(page, "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft");
  assert.match(await page.inputValue("#fen"), / w - - 2 2$/);
});

pageTest("a move can be dragged before its answer comes, or while it does", "", async (page) => {
  let release = await hold(page, PROBES);
  await ask(page, QUEEN);
  await drag(page, square("h1"), square("d5"));
  release();
  assert.equal(await settled(page), AFTER_QD5);

  release = await hold(page, PROBES);
  await ask(page, QUEEN);
  await drag(page, square("h1"), square("d5"), () => (release(), settled(page)));
  assert.equal(await settled(page), AFTER_QD5);
});

for (const [tool, options] of Object.entries({ "the mouse": {}, "a finger": PHONE })) {
  pageTest(`the top move is played again and again during a wait with ${tool}`, START, async (page) => {
    const { x, y } = await centre(page, "#moves .best");
    const release = await hold(page, PROBES);
    const screen = await page.context().newCDPSession(page);
    const startMs = Date.now();
    for (let clicks = 0; clicks < 4; clicks++) {
      const timestamp = (startMs + clicks * 1000) / 1000;
      if (options === PHONE) {
        await screen.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: [{ x, y }], timestamp });
        await screen.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [], timestamp });
      } else await page.mouse.click(x, y);
    }
    release();
    assert.match(await settled(page), / w - - 4 3$/);
  }, options);

  pageTest(`several moves are dragged during a wait with ${tool}`, START, async (page) => {
    const release = await hold(page, PROBES);
    for (const [from, to] of [["h1", "d5"], ["e3", "f4"], ["d5", "d4"]]) await drag(page, square(from), square(to));
    assert.equal(await page.getAttribute("#board", "aria-label"), "white king on f1, black king on f4, white queen on d4");
    // The answers come in the middle of the last drag.
    await drag(page, square("f4"), square("f5"), () => (release(), settled(page)));
    await settled(page);
    assert.equal(await line(page), "1. Qd5 Kf4 2. Qd4+ Kf5");
  }, options);
}

pageTest("an answer in the middle of a click does not lose it", START, async (page) => {
  const release = await hold(page, PROBES);
  await page.click("#moves .best");
  await page.mouse.down();
  release();
  await settled(page);
  await page.mouse.up();
  await settled(page);
  assert.equal(await line(page), "1. Qd5 Kf4");
});

pageTest("a pawn is promoted during a wait", "?fen=8/1P6/k7/8/1K6/8/8/8 b", async (page) => {
  const release = await hold(page, PROBES);
  await drag(page, square("a6"), square("b6"));
  await drag(page, square("b7"), square("b8"));
  await page.getByRole("button", { name: "rook: Unknown" }).click();
  await drag(page, square("b6"), square("c7"));
  release();
  await settled(page);
  assert.equal(await line(page), "1… Kb6 2. b8=R+ Kc7");
});

pageTest("a move made during a wait goes if it is taken back, or is illegal", START, async (page) => {
  const release = await hold(page, PROBES);
  await page.click("#moves .best");
  const board = await page.getAttribute("#board", "aria-label");
  await drag(page, square("e3"), square("f4"));
  assert.notEqual(await page.getAttribute("#board", "aria-label"), board);
  await hurry(page, "ArrowLeft");
  assert.equal(await page.getAttribute("#board", "aria-label"), board);
  await drag(page, square("e3"), square("e4"));
  await hurry(page, "ArrowRight");
  release();
  assert.equal(await settled(page), AFTER_QD5);
  assert.equal(await page.getAttribute("#board", "aria-label"), board);
});

for (const [what, url, act, plies] of /** @type {[string, RegExp, (page: Page) => Promise<void>, number][]} */ ([
  ["a position", PROBES, (page) => hurry(page, "ArrowRight", "ArrowRight"), 2],
  ["the best line", /mainline/, (page) => hurry(page, "l"), 9],
  ["a game", /batch/, (page) => ask(page, `[FEN "${QUEEN}"] 1. Qd5 Kf4 2. Kf2`), 3],
])) {
  pageTest(`a reply for ${what} that never comes can be asked for again`, START, async (page) => {
    await page.clock.install();
    const sent = new Promise((resolve) => page.route(url, resolve, { times: 1 }));
    await act(page);
    await sent;
    await page.clock.fastForward(10_000);
    assert.equal(await page.innerText("#error"), "The server has not answered yet.");
    assert.equal(await page.innerText("#wait"), "");
    await click(page, "#retry");
    assert.equal(await page.locator("#line button").count(), plies);
    await page.clock.fastForward(10_000);
    assert.equal(await page.innerText("#error"), "");
  });
}

pageTest("a reply that is overdue is still taken", START, async (page) => {
  await page.clock.install();
  const release = await hold(page, PROBES);
  await hurry(page, "ArrowRight");
  await page.clock.fastForward(10_000);
  assert.ok(await page.isVisible("#retry"));
  release();
  await page.locator("#moves .best").waitFor();
  assert.equal(await page.innerText("#failure"), "");
});

pageTest("a late answer does not replace a newer one", "", async (page) => {
  const held = new Promise((resolve) => page.route(/5K1Q/, resolve));
  await ask(page, QUEEN);
  await held;
  const cancelled = page.waitForEvent("requestfailed");
  await lookUp(page, "8/8/8/8/8/4k3/8/5K1B");
  await cancelled;
  assert.equal(await page.innerText("#verdict"), "Draw");
  assert.equal(await page.innerText("#error"), "");
});

pageTest("trying again keeps the line", START, async (page) => {
  await press(page, "ArrowRight");
  for (const [again, expected] of [["#retry", "1. Qd5 Kf4"], ["#ask button", "1. Qd5 Kf4 2. Kf2"]]) {
    await refuseOnce(page, PROBES, 503);
    await press(page, "ArrowRight");
    assert.equal(await page.innerText("#error"), "The server is busy.");
    assert.equal(await page.innerText("#verdict"), "");
    await click(page, again);
    assert.equal(await page.innerText("#verdict"), "White wins");
    assert.equal(await line(page), expected);
    assert.equal(await page.isVisible("#retry"), false);
  }
});

pageTest("a failure drops the keys that waited for it", START, async (page) => {
  const release = await hold(page, PROBES, (route) => route.abort());
  await hurry(page, "ArrowRight", "ArrowRight", "ArrowRight");
  release();
  await settled(page);
  assert.equal(await page.innerText("#error"), "The server cannot be reached.");
  await page.unroute(PROBES);
  assert.equal(await click(page, "#retry"), AFTER_QD5);
});

pageTest("a best line that fails leaves the answer, and can be tried again", START, async (page) => {
  await refuseOnce(page, /mainline/, 504);
  await press(page, "l");
  assert.equal(await page.innerText("#error"), "The server took too long to answer.");
  assert.equal(await page.innerText("#verdict"), "White wins");
  await click(page, "#retry");
  assert.equal(await page.locator("#line button").count(), 9);
});

pageTest("a proxy's page in place of a reply is a failure", START, async (page) => {
  for (const [status, expected] of /** @type {const} */ ([[502, "The server replied with status 502."], [200, "The server’s reply could not be read."]])) {
    await replyOnce(page, PROBES, { status, contentType: "text/html", body: "<h1>Sorry</h1>" });
    await lookUp(page, QUEEN);
    assert.equal(await page.innerText("#error"), expected);
    assert.ok(await page.isVisible("#retry"));
  }
});
