// Uses the page in Chromium, against the binary that SYZRING names and the tables that it generates.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import { chromium } from "playwright-core";

import { parseFen, play, writeFen } from "./assets/position.js";

/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

const QUEEN = "8/8/8/8/8/4k3/8/5K1Q w - - 0 1";
const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true, deviceScaleFactor: 2 };

const dataHome = mkdtempSync(`${tmpdir()}/syzring-page-`);
const server = spawn(process.env.SYZRING ?? "syzring", ["--bind=127.0.0.1:0"], {
  env: { PATH: process.env.PATH, XDG_DATA_HOME: dataHome },
});
let origin = "";
/** @type {Browser} */
let browser;

before(async () => {
  for await (const line of createInterface(server.stderr)) {
    origin = line.split("listening on ")[1] ?? "";
    if (origin) break;
  }
  assert.ok(origin, "the server ended at start");
  server.stderr.resume();
  browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
});

after(async () => {
  server.kill();
  rmSync(dataHome, { recursive: true });
  await browser?.close();
});

/**
 * A test in a fresh page, which also fails on a script error, a breach of the page's policy, or a
 * request to another origin.
 * @param {string} name @param {string} query @param {(page: Page) => Promise<void>} body @param {BrowserContextOptions} [options]
 */
function pageTest(name, query, body, options = {}) {
  test(name, async () => {
    const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, ...options });
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.text().startsWith("Failed to load") || faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    await page.goto(`${origin}/${query}`);
    await settled(page);
    await body(page);
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name.replace(/\W+/g, "-")}.png`, fullPage: true });
    await page.close();
    assert.deepEqual(faults, []);
  });
}

/** Waits for the answer, and returns the FEN that it is for. @param {Page} page */
async function settled(page) {
  await page.locator('#answer[aria-busy="false"]').waitFor({ state: "attached" });
  return page.inputValue("#fen");
}

/** @param {Page} page @param {string} text */
async function lookUp(page, text) {
  await page.fill("#fen", text);
  await page.keyboard.press("Enter");
  return settled(page);
}

/** @param {Page} page @param {string} key */
async function press(page, key) {
  await page.keyboard.press(key);
  return settled(page);
}

/** @param {string} variant @param {string} fen @returns {Promise<import("./assets/api.js").Report>} */
async function probe(variant, fen) {
  return (await fetch(`${origin}/${variant}?${new URLSearchParams({ fen })}`)).json();
}

pageTest("the first visit shows an example, with its cost", "", async (page) => {
  assert.equal(await page.innerText("#verdict"), "White wins");
  assert.match(await page.innerText("#cost"), /^\d+ reads? in \d+ rounds? · [\d.]+ ms in the server$/);
  await page.reload();
  await settled(page);
  assert.match(await page.innerText("#cost"), /from the reply cache$/);
});

pageTest("moves are grouped by their result for the mover", "", async (page) => {
  assert.equal(await lookUp(page, `[FEN "${QUEEN}"]`), QUEEN);
  assert.equal(await page.innerText("#verdict"), "White wins");
  assert.equal(await page.innerText("#reason"), "White to move · DTZ 9");
  assert.equal(await page.getAttribute("#board", "aria-label"), "black king on e3, white king on f1, white queen on h1");
  assert.deepEqual(await page.locator("h3").allTextContents(), ["Winning 16", "Drawing 2"]);
  assert.equal(await page.locator("#moves .win button").first().textContent(), "Qd5 DTZ 8");

  await lookUp(page, QUEEN.replace("0 1", "95 80"));
  assert.equal(await page.innerText("#verdict"), "Draw: White would win, but for the 50-move rule");
  await lookUp(page, "8/8/8/8/8/4K3/8/5k1q w");
  assert.equal(await page.innerText("#verdict"), "Black wins");
});

pageTest("a distance that may be rounded is marked", "", async (page) => {
  // Generated tables are exact. Official ones give this reply.
  const exact = await probe("standard", QUEEN);
  const rounded = { ...exact, precise_dtz: null, moves: exact.moves.map((move) => ({ ...move, precise_dtz: null })) };
  await page.route(/standard\?/, (route) => route.fulfill({ json: rounded }));
  await lookUp(page, QUEEN);
  assert.equal(await page.innerText("#reason"), "White to move · DTZ ~9");
  assert.equal(await page.locator("#moves .win button").first().textContent(), "Qd5 DTZ ~8");
});

pageTest("a line can be walked, reloaded and shared", `?fen=${QUEEN}`, async (page) => {
  await page.getByRole("button", { name: "Qd5" }).click();
  const afterOne = await settled(page);
  assert.equal(afterOne, "8/8/8/3Q4/8/4k3/8/5K2 b - - 1 1");
  await page.locator("#moves button").first().click();
  await page.reload();
  await settled(page);
  assert.deepEqual(await page.locator("#line button").allTextContents(), ["1. Qd5", "Kf4"]);
  await page.goBack();
  assert.equal(await settled(page), afterOne);

  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.click("#share");
  await page.getByText("Copied").waitFor();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(link, `${origin}/?fen=8/8/8/3Q4/8/4k3/8/5K2_b_-_-_1_1`);
  await page.click("#back");
  assert.equal(await settled(page), QUEEN);
  await page.goto(link);
  assert.equal(await settled(page), afterOne);
});

pageTest("the keyboard is enough", "", async (page) => {
  await page.keyboard.press("/");
  await page.keyboard.type(QUEEN);
  assert.equal(await press(page, "Enter"), QUEEN);
  await press(page, "ArrowDown");
  assert.match(await press(page, "Enter"), /3Q4.* b /);
  assert.match(await press(page, "Enter"), / w - - 2 2$/, "the focus is on the new best move");
  assert.match(await press(page, "ArrowLeft"), / b - - 1 1$/);
  await press(page, "l");
  await press(page, "End");
  assert.equal(await page.innerText("#reason"), "Black to move · checkmate");
  assert.equal(await press(page, "Home"), QUEEN);
  assert.match(await press(page, "ArrowRight"), /3Q4/);
  assert.equal(await page.locator("#line button").count(), 9);
}, { colorScheme: "dark" });

pageTest("on a phone, taps on the board move and promote", "?fen=8/1P6/k7/8/1K6/8/8/8", async (page) => {
  await page.tap("#flip");
  await page.tap('[data-square="b7"]');
  await page.tap('[data-square="b8"]');
  await page.getByRole("button", { name: "queen: Drawing" }).waitFor();
  await page.getByRole("button", { name: "rook: Winning" }).tap();
  assert.equal(await settled(page), "1R6/8/k7/8/1K6/8/8/8 b - - 0 1");
  await page.tap("#back");
  await settled(page);
  await page.tap('[data-square="b4"]');
  assert.equal(await page.locator(".target").count(), 6);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
}, PHONE);

pageTest("variants have their own rules", "?fen=6nk/8/8/8/8/8/8/K5R1&variant=atomic", async (page) => {
  assert.equal(await press(page, "ArrowRight"), "8/8/8/8/8/8/8/K7 b - - 0 1");
  assert.equal(await page.innerText("#verdict"), "White wins");
  // Captures are forced until the game ends, so no table is needed.
  await lookUp(page, "8/8/8/8/8/8/1k6/RR6 b");
  await page.selectOption("#variant", "antichess");
  await settled(page);
  assert.deepEqual(await page.locator("h3").allTextContents(), ["Winning 2"]);
  assert.match(page.url(), /&variant=antichess$/);
});

pageTest("a FEN can be pasted anywhere", "", async (page) => {
  const fen = "r1bqk2r/pppp1ppp/2n2n2/2b1p3/2B1P3/5N2/PPPP1PPP/RNBQK2R w KQkq - 4 5";
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.evaluate((text) => navigator.clipboard.writeText(text), `${fen}\n`);
  assert.equal(await press(page, "Control+v"), fen);
  assert.equal(await page.innerText("#verdict"), "Unknown");
});

pageTest("what is unknown says why", "?fen=rnbqkbnr/8/8/8/8/8/8/RNBQKBNR", async (page) => {
  assert.equal(await page.innerText("#reason"), "White to move · too many pieces");
  await lookUp(page, "4k3/pp6/8/8/8/8/P7/R3K3 w Q");
  await page.reload();
  await settled(page);
  assert.match(await page.innerText("#cost"), /from the reply cache$/);
  assert.equal(await page.innerText("#reason"), "White to move · castling rights");
  const headings = ["Unknown: castling rights 2", "Unknown: KRPvKPP.rtbw is missing 9"];
  assert.deepEqual(await page.locator("h3").allTextContents(), headings);
  assert.equal(await page.getAttribute("#forward", "aria-disabled"), "true");
});

pageTest("only a move that keeps the result is shown as the best", "", async (page) => {
  const fen = "8/8/4k3/8/8/4K3/4P3/8 b - - 0 1";
  const report = await probe("standard", fen);
  const [draw, ...losses] = report.moves;
  const unknown = { ...losses[0], dtz: null, category: "unknown" };
  const arrows = page.locator(".arrow");

  await page.route(/standard\?/, (route) => route.fulfill({ json: { ...report, moves: [unknown, ...losses] } }), { times: 1 });
  await lookUp(page, fen);
  assert.equal(await arrows.count(), 0);
  assert.equal(await press(page, "ArrowRight"), fen);

  await page.route(/standard\?/, (route) => route.fulfill({ json: { ...report, moves: [unknown, draw] } }), { times: 1 });
  await lookUp(page, fen);
  assert.equal(await arrows.count(), 1);
  assert.equal(await press(page, "ArrowRight"), "8/8/8/4k3/8/4K3/4P3/8 w - - 1 2");
});

pageTest("errors are shown, and what the user wrote stays text", "?variant=<b>&fen=<img src=x onerror=alert(1)>", async (page) => {
  assert.equal(await page.inputValue("#fen"), "<img src=x onerror=alert(1)>");
  await lookUp(page, "8/8/8/8/8/4k3/8/5K1Q <b>w</b>");
  assert.match(await page.innerText("#error"), /<b>w<\/b>/);
  assert.equal(await page.locator("img, #error *").count(), 0);
  assert.match((await fetch(origin)).headers.get("content-security-policy") ?? "", /^default-src 'none'/);

  await page.context().setOffline(true);
  await lookUp(page, QUEEN);
  assert.equal(await page.innerText("#error"), "The server cannot be reached.");
  await page.context().setOffline(false);
  await lookUp(page, "4k3/4K3/8/8/8/8/8/8");
  assert.match(await page.innerText("#error"), /illegal position/);
  assert.equal(await page.locator("#moves button").count(), 0);
});

pageTest("a late answer does not replace a newer one", "", async (page) => {
  const held = new Promise((resolve) => page.route(/5K1Q/, resolve));
  await page.fill("#fen", QUEEN);
  await page.keyboard.press("Enter");
  await held;
  const cancelled = page.waitForEvent("requestfailed");
  await lookUp(page, "8/8/8/8/8/4k3/8/5K1B");
  await cancelled;
  assert.equal(await page.innerText("#verdict"), "Draw");
  assert.equal(await page.innerText("#error"), "");
});

test("pasted forms of a FEN are understood", () => {
  const board = QUEEN.split(" ")[0];
  for (const text of [
    board,
    `${board}/ w KQkq - 0 0`,
    `\ufeff ${board}\u00a0 w\t- - 0 1\r\n`,
    `${board} w - - bm Qd5; id "hmvc 7";`,
    `“${board} W – – 0 1”`,
    `https://example.org/analysis/standard/${board}_w_-_-_0_1?color=white`,
    `https://example.org/?${new URLSearchParams({ fen: QUEEN })}`,
  ]) {
    assert.equal(writeFen(parseFen(text) ?? assert.fail(text)), QUEEN);
  }
  assert.equal(parseFen(`${board} w - - hmvc 42;`)?.halfmoves, 42);
  for (const text of ["", `8/${board}`, `${board} x`, `${board} w - - -1`]) assert.equal(parseFen(text), undefined);
});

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
