// The page's state, and everything that changes it.
//
// The address names the position on the board, so it can be shared. The line that led there is
// kept in the history entry, so it survives a reload and the browser's own back button.

import * as api from "./api.js";
import { Board } from "./board.js";
import { byId, html } from "./dom.js";
import { parseFen, play, writeFen } from "./position.js";
import * as words from "./words.js";

/** @import { Move, Notation, Report } from "./api.js" */
/** @import { Position } from "./position.js" */

/** @typedef {Notation & {fen: string}} Step a move and the position after it; the first has no move */
/** @typedef {{variant: string, line: Step[], ply: number}} State */

/** It needs only the tables that the server can generate. */
const EXAMPLE = "8/8/8/3k4/8/8/3KP3/8 w - - 0 1";

const fenInput = byId("fen", HTMLInputElement);
const variantInput = byId("variant", HTMLSelectElement);
const answer = byId("answer", HTMLElement);
const moveList = byId("moves", HTMLElement);
const board = new Board(playMove);

/** @type {State} */
let state;
/** The answer for the position on the board, once it has come. @type {Report | undefined} */
let report;
/** Aborted when the board changes, which also spares the server its reads. */
let visit = new AbortController();

/** @param {string} variant @param {string} text @returns {State} */
function startingAt(variant, text) {
  const position = parseFen(text);
  if (position && variant === "antichess") position.castling = "";
  return { variant, line: [{ uci: "", san: "", fen: position ? writeFen(position) : text }], ply: 0 };
}

/** @returns {State} */
function fromAddress() {
  const query = new URLSearchParams(location.search);
  const variant = [...variantInput.options].find(({ value }) => value === query.get("variant"));
  return history.state ?? startingAt(variant?.value ?? "standard", query.get("fen") || EXAMPLE);
}

function currentFen() {
  return state.line[state.ply].fen;
}

/** @param {State} next @param {"pushState" | "replaceState"} record */
function go(next, record) {
  void show(next);
  const variant = next.variant === "standard" ? "" : `&variant=${next.variant}`;
  try {
    history[record](next, "", `?fen=${api.escapeFen(currentFen())}${variant}`);
  } catch {
    // Safari refuses a burst of these, as from a key held down. The next one catches up.
  }
}

/** @param {number} ply */
function goToPly(ply) {
  if (ply !== state.ply && state.line[ply]) go({ ...state, ply }, "replaceState");
}

/** The line up to the board, and then `moves`. @param {Notation[]} moves */
function continuedWith(moves) {
  const line = state.line.slice(0, state.ply + 1);
  let position = /** @type {Position} */ (parseFen(currentFen()));
  for (const { uci, san } of moves) {
    position = play(position, { uci, san }, state.variant);
    line.push({ uci, san, fen: writeFen(position) });
  }
  return line;
}

/** @param {Move} move */
function playMove(move) {
  // The list of the previous position stays in view until the next has come.
  if (!report) return;
  const follows = state.line[state.ply + 1]?.uci === move.uci;
  go({ ...state, line: follows ? state.line : continuedWith([move]), ply: state.ply + 1 }, "pushState");
}

function bestMove() {
  return report && words.bestMove(report);
}

function forward() {
  const best = bestMove();
  if (state.line[state.ply + 1]) goToPly(state.ply + 1);
  else if (best) playMove(best);
}

function hasBestLine() {
  return Boolean(report?.dtz && report.moves.length > 0);
}

async function addBestLine() {
  if (!hasBestLine()) return;
  const { signal } = visit;
  answer.ariaBusy = "true";
  try {
    const moves = await api.mainline(state.variant, currentFen(), signal);
    if (!signal.aborted) go({ ...state, line: continuedWith(moves) }, "replaceState");
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

/** @param {State} next */
async function show(next) {
  visit.abort();
  visit = new AbortController();
  [state, report] = [next, undefined];
  const { signal } = visit;
  const position = parseFen(currentFen());

  fenInput.value = currentFen();
  variantInput.value = state.variant;
  byId("json", HTMLAnchorElement).href = api.address(state.variant, currentFen());
  byId("error", HTMLElement).textContent = "";
  answer.ariaBusy = "true";
  board.show(position, state.line[state.ply].uci);
  showLine();
  showControls();
  try {
    // Even what is no FEN goes to the server, which names the field at fault.
    const reply = await api.probe(state.variant, currentFen(), signal);
    if (signal.aborted) return;
    if (!position) throw new Error("Please give the position as a plain FEN.");
    report = reply.report;
    showReport(report, position, reply.timing);
  } catch (error) {
    if (signal.aborted) return;
    for (const id of ["verdict", "reason", "cost", "moves"]) byId(id, HTMLElement).replaceChildren();
    document.title = "syzring";
    showError(error);
  }
  showControls();
}

/** @param {unknown} error */
function showError(error) {
  byId("error", HTMLElement).textContent = error instanceof Error ? error.message : String(error);
  answer.ariaBusy = "false";
}

function showControls() {
  const usable = {
    first: state.ply > 0,
    back: state.ply > 0,
    forward: state.ply + 1 < state.line.length || Boolean(bestMove()),
    "best-line": hasBestLine(),
  };
  // Not `disabled`, which would take the keyboard's focus away for the length of each request.
  for (const [id, is] of Object.entries(usable)) byId(id, HTMLElement).ariaDisabled = String(!is);
}

function showLine() {
  const list = byId("line", HTMLElement);
  const hadFocus = list.contains(document.activeElement);
  const buttons = state.line.slice(1).map(({ san }, before) => {
    const { turn, fullmoves } = /** @type {Position} */ (parseFen(state.line[before].fen));
    const number = turn === "w" ? `${fullmoves}. ` : before === 0 ? `${fullmoves}… ` : "";
    const button = html("button", "", html("span", "", number), san);
    button.tabIndex = -1;
    button.addEventListener("click", () => goToPly(before + 1));
    return button;
  });
  list.replaceChildren(...buttons.map((button) => html("li", "", button)));
  const current = buttons[state.ply - 1];
  if (!current) return;
  current.ariaCurrent = "step";
  list.scrollTop = current.offsetTop - (list.clientHeight - current.offsetHeight) / 2;
  if (hadFocus) current.focus({ preventScroll: true });
}

/** @param {Report} it @param {Position} position @param {string} timing */
function showReport(it, position, timing) {
  const verdict = words.verdict(it, position.turn);
  const reasons = [`${position.turn === "w" ? "White" : "Black"} to move`, ...words.facts(it)];
  if (it.whyUnknown) reasons.push(it.whyUnknown);
  document.title = `${verdict} · syzring`;
  byId("verdict", HTMLElement).textContent = verdict;
  byId("reason", HTMLElement).textContent = reasons.join(" · ");
  byId("cost", HTMLElement).textContent = words.cost(timing);
  answer.ariaBusy = "false";
  board.offer(it.moves, bestMove());

  const hadFocus = moveList.contains(document.activeElement);
  const groups = Object.values(words.RESULTS).flatMap((result) => {
    const moves = it.moves.filter((move) => words.result(move) === result);
    const causes = new Set(moves.map((move) => move.whyUnknown));
    return [...causes].map((cause) => moveGroup(result, cause, moves.filter((move) => move.whyUnknown === cause)));
  });
  moveList.replaceChildren(...groups);
  const first = moveList.querySelector("button.best") ?? moveList.querySelector("button");
  if (hadFocus && first instanceof HTMLElement) first.focus({ preventScroll: true });
}

/** @param {words.Result} result @param {string | undefined} cause why they are unknown @param {Move[]} moves */
function moveGroup(result, cause, moves) {
  const title = cause ? `${result.heading}: ${cause}` : result.heading;
  const heading = html("h3", "", title, " ", html("span", "", String(moves.length)));
  return html("section", result.tone, heading, html("ul", "", ...moves.map(moveItem)));
}

/** @param {Move} move */
function moveItem(move) {
  const facts = words.facts(move);
  if (move.zeroing && move.dtz && !move.checkmate) facts.unshift("zeroing");
  const button = html("button", move === bestMove() ? "best" : "", html("b", "", move.san), " ", html("span", "", facts.join("\n")));
  button.addEventListener("click", () => playMove(move));
  for (const event of ["pointerenter", "focus"]) button.addEventListener(event, () => report && board.point(move));
  for (const event of ["pointerleave", "blur"]) button.addEventListener(event, () => board.point());
  return html("li", "", button);
}

/** @param {1 | -1} step */
function focusMove(step) {
  const buttons = [...moveList.querySelectorAll("button")];
  const place = buttons.findIndex((button) => button === document.activeElement);
  buttons.at(place < 0 && step < 0 ? -1 : (place + step) % buttons.length)?.focus();
}

async function share() {
  const button = byId("share", HTMLElement);
  try {
    await navigator.clipboard.writeText(location.href);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy link"), 1500);
  } catch {
    // Browsers keep the clipboard from a page that came over plain HTTP.
    prompt("A link to this position:", location.href);
  }
}

function lookUp() {
  // This closes a phone's keyboard, and lets the arrow keys move through the line.
  fenInput.blur();
  variantInput.blur();
  go(startingAt(variantInput.value, fenInput.value), "pushState");
}

/** @type {Record<string, () => unknown>} */
const BUTTONS = {
  first: () => goToPly(0),
  back: () => goToPly(state.ply - 1),
  forward,
  "best-line": addBestLine,
  flip: () => board.flip(),
  share,
};

/** @type {Record<string, (() => unknown) | undefined>} */
const KEYS = {
  home: BUTTONS.first,
  arrowleft: BUTTONS.back,
  arrowright: forward,
  end: () => goToPly(state.line.length - 1),
  arrowdown: () => focusMove(1),
  arrowup: () => focusMove(-1),
  escape: () => board.point(),
  l: addBestLine,
  f: BUTTONS.flip,
  "/": () => (fenInput.focus(), fenInput.select()),
};

for (const [id, action] of Object.entries(BUTTONS)) byId(id, HTMLElement).addEventListener("click", action);

byId("ask", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  lookUp();
});

variantInput.addEventListener("change", () => go(startingAt(variantInput.value, fenInput.value), "pushState"));

document.addEventListener("keydown", (event) => {
  const isTyping = event.target === fenInput || event.target === variantInput;
  const action = KEYS[event.key.toLowerCase()];
  if (!action || isTyping || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
});

// A whole FEN can be pasted anywhere on the page, and replaces what the field holds.
document.addEventListener("paste", (event) => {
  const text = event.clipboardData?.getData("text") ?? "";
  if (!parseFen(text)) return;
  event.preventDefault();
  fenInput.value = text;
  lookUp();
});

addEventListener("popstate", () => show(fromAddress()));
void show(fromAddress());
