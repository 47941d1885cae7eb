// Small screens and large text.

import assert from "node:assert/strict";

import { PHONE, PROBES, QUEEN, click, hold, lookUp, pageTest, press, settled } from "./harness.js";

/** @import { Page } from "playwright-core" */

/** What sticks out of the window's sides, or out of its own box. @param {Page} page */
function cutOff(page) {
  return page.evaluate(() => {
    const shown = [...document.querySelectorAll("body *:not(svg *, #line *)")].filter((it) => it.checkVisibility());
    const faulty = shown.filter((it) => {
      const { left, right } = it.getBoundingClientRect();
      const overflows = it.matches("button, textarea, p, h2, h3, dd") && it.scrollWidth > it.clientWidth + 1;
      return left < 0 || right > document.documentElement.clientWidth || overflows;
    });
    return faulty.map((it) => it.outerHTML.slice(0, 80));
  });
}

/** The last match of each selector must be wholly in the window, with nothing over it. @param {Page} page @param {string[]} selectors */
async function assertInView(page, ...selectors) {
  for (const selector of selectors) {
    const isInView = await page.locator(selector).last().evaluate((element) => {
      const { left, right, top, bottom } = element.getBoundingClientRect();
      return [[left + 4, top + 4], [right - 4, bottom - 4]].every(([x, y]) => element.contains(document.elementFromPoint(x, y)));
    });
    assert.ok(isInView, selector);
  }
}

for (const [width, height, textPercent] of [[320, 568, 100], [320, 568, 200], [390, 664, 200], [667, 320, 100], [844, 340, 200], [768, 1024, 100], [1200, 800, 200]]) {
  pageTest(`nothing is cut off at ${width} by ${height} with text at ${textPercent}%`, "", async (page) => {
    const browser = await page.context().newCDPSession(page);
    await browser.send("Page.setFontSizes", { fontSizes: { standard: (16 * textPercent) / 100 } });
    await page.click("summary");
    await lookUp(page, "8/8/8/8/8/4k3/8/5K1Q w - - 95 80");
    assert.deepEqual(await cutOff(page), []);
    await lookUp(page, "x".repeat(80));
    assert.deepEqual(await cutOff(page), []);
    await lookUp(page, "8/1P6/k7/8/1K6/8/8/8");
    await press(page, "l");
    assert.deepEqual(await cutOff(page), []);
    await press(page, "e");
    assert.deepEqual(await cutOff(page), []);
  }, { viewport: { width, height } });
}

for (const [width, height] of [[320, 568], [390, 664], [667, 320], [844, 340]]) {
  pageTest(`the board and the moves are in view together at ${width} by ${height}`, `?fen=${QUEEN}`, async (page) => {
    await assertInView(page, "#board", "#moves .best");
    await press(page, "ArrowUp");
    await assertInView(page, "#board", "#moves button");
    await page.locator("#moves button").last().tap();
    await settled(page);
    await assertInView(page, "#board", "#back", "#verdict", "#moves .best");
  }, { ...PHONE, viewport: { width, height } });
}

for (const [width, height] of [[320, 568], [320, 480], [568, 320]]) {
  pageTest(`a slip that is tapped is explained in view at ${width} by ${height}`, "", async (page) => {
    await lookUp(page, `[FEN "${QUEEN.replace("0 1", "90 60")}"] 60. Qh8 Kd3 61. Qh1`);
    // The second tap is on the move that is already on the board.
    for (const slip of ["#line .slip", "#line .slip", "#game-links .slip"]) {
      await page.evaluate(() => scrollTo(0, 0));
      // The answer comes after the tap, and pushes the explanation down.
      const release = await hold(page, PROBES);
      await page.locator(slip).dispatchEvent("click");
      release();
      await settled(page);
      assert.match(await page.innerText("#game-note"), /throws away the win/);
      await assertInView(page, "#board", "#game-note");
    }
  }, { ...PHONE, viewport: { width, height } });
}

pageTest("the board stays put while the position changes", `?fen=${QUEEN}`, async (page) => {
  await page.evaluate(() => scrollTo(0, 60));
  const place = await page.locator("#board").boundingBox();
  await press(page, "ArrowRight");
  assert.deepEqual(await page.locator("#board").boundingBox(), place);
  await press(page, "e");
  await click(page, "#clear");
  assert.deepEqual(await page.locator("#board").boundingBox(), place);
}, PHONE);
