// Uses the page in Chromium, against the binary that SYZRING names and the tables that it generates.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import { chromium } from "playwright-core";

/** @import { Browser, BrowserContextOptions, Page, Route } from "playwright-core" */

export const QUEEN = "8/8/8/8/8/4k3/8/5K1Q w - - 0 1";
export const AFTER_QD5 = "8/8/8/3Q4/8/4k3/8/5K2 b - - 1 1";
export const PHONE = { viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true, deviceScaleFactor: 2 };
/** Matches the requests for a position. */
export const PROBES = /\/standard\?/;

const dataHome = mkdtempSync(`${tmpdir()}/syzring-page-`);
const server = spawn(process.env.SYZRING ?? "syzring", ["--bind=127.0.0.1:0"], {
  env: { PATH: process.env.PATH, XDG_DATA_HOME: dataHome },
});
export let origin = "";
/** @type {Browser} */
let browser;

before(async () => {
  for await (const logged of createInterface(server.stderr)) {
    origin = logged.split("listening on ")[1] ?? "";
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
export function pageTest(name, query, body, options = {}) {
  test(name, async (context) => {
    const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, permissions: ["clipboard-read", "clipboard-write"], ...options });
    context.after(() => page.close());
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.text().startsWith("Failed to load") || faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    // A request can slip past a page's first route if that has only just been added.
    await page.route(/\/standard/, (route) => route.fallback());
    await page.goto(`${origin}/${query}`);
    await settled(page);
    await body(page);
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name.replace(/\W+/g, "-")}.png` });
    assert.deepEqual(faults, []);
  });
}

/** Waits for the answer, and returns the FEN that it is for. @param {Page} page */
export async function settled(page) {
  await page.locator('#answer[aria-busy="false"]').waitFor({ state: "attached" });
  return page.inputValue("#fen");
}

/** Asks, and does not wait for the answer. @param {Page} page @param {string} text */
export async function ask(page, text) {
  await page.fill("#fen", text);
  await page.keyboard.press("Enter");
}

/** @param {Page} page @param {string} text */
export async function lookUp(page, text) {
  await ask(page, text);
  return settled(page);
}

/** @param {Page} page @param {string} text */
export async function paste(page, text) {
  await page.evaluate((it) => navigator.clipboard.writeText(it), text);
  return press(page, "Control+v");
}

/** Presses each key once the one before has had its answer. @param {Page} page @param {string[]} keys */
export async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
  return page.inputValue("#fen");
}

/** Chooses a variant as a mouse does, which first gives the selector the focus. @param {Page} page @param {string} variant */
export async function choose(page, variant) {
  await page.focus("#variant");
  await page.selectOption("#variant", variant);
  return settled(page);
}

/** Presses the browser's Back or Forward, which may pass over entries. @param {Page} page @param {number} step */
export async function travel(page, step) {
  const left = await page.inputValue("#fen");
  await page.evaluate((it) => history.go(it), step);
  await page.waitForFunction((fen) => document.querySelector("textarea")?.value !== fen, left);
  return settled(page);
}

/** @param {Page} page @param {string} selector */
export async function click(page, selector) {
  await page.click(selector);
  return settled(page);
}

/** The moves under the board. @param {Page} page */
export async function line(page) {
  return (await page.locator("#line button").allTextContents()).join(" ").replaceAll("\u00a0", " ");
}

/** @param {string} name */
export function square(name) {
  return `[data-square="${name}"]`;
}

/** @param {Page} page @param {string} selector */
export async function centre(page, selector) {
  const { x, y, width, height } = (await page.locator(selector).first().boundingBox()) ?? assert.fail(selector);
  return { x: x + width / 2, y: y + height / 2 };
}

/**
 * Drags with a finger if the page has a touch screen, and otherwise with the mouse.
 * @param {Page} page @param {string} from @param {string} to @param {() => Promise<unknown>} [beforeDrop]
 */
export async function drag(page, from, to, beforeDrop) {
  const [start, end] = [await centre(page, from), await centre(page, to)];
  if (await page.evaluate(() => navigator.maxTouchPoints > 0)) {
    const screen = await page.context().newCDPSession(page);
    await screen.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: [start] });
    for (const part of [0.25, 0.5, 0.75, 1]) {
      const point = { x: start.x + (end.x - start.x) * part, y: start.y + (end.y - start.y) * part };
      await screen.send("Input.dispatchTouchEvent", { type: "touchMove", touchPoints: [point] });
    }
    await beforeDrop?.();
    await screen.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  } else {
    await page.mouse.move(start.x, start.y);
    await page.mouse.down();
    await page.mouse.move(end.x, end.y, { steps: 4 });
    await beforeDrop?.();
    await page.mouse.up();
  }
}

/**
 * Holds back the replies to some requests. The function that it returns lets them all go.
 * @param {Page} page @param {RegExp} url @param {(route: Route) => Promise<void>} reply
 */
export async function hold(page, url, reply = (route) => route.fallback()) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(undefined)));
  await page.route(url, (route) => released.then(() => reply(route)));
  return release;
}

/** @param {Page} page @param {RegExp} url @param {Parameters<Route["fulfill"]>[0]} reply for the next such request */
export async function replyOnce(page, url, reply) {
  await page.route(url, (route) => route.fulfill(reply), { times: 1 });
}

/** Fails the next such request as the server would. @param {Page} page @param {RegExp} url @param {number} status */
export async function refuseOnce(page, url, status, body = "") {
  await replyOnce(page, url, { status, body, contentType: "text/plain" });
}

/** @param {Page} page @param {object} json the reply to the next request for a position */
export async function answerOnce(page, json) {
  await replyOnce(page, PROBES, { json });
}

/** @param {string} variant @param {string} fen @returns {Promise<import("../assets/api.js").Report>} */
export async function probe(variant, fen) {
  return (await fetch(`${origin}/${variant}?${new URLSearchParams({ fen })}`)).json();
}
