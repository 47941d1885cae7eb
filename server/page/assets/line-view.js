// Shows the line under the board and, for a pasted game, its slips.

import { button, byId, html, setText } from "./dom.js";
import { printed, sharedSteps } from "./line.js";
import * as words from "./words.js";

/** @import { Explorer } from "./explorer.js" */
/** @import { State, Step } from "./line.js" */

/** The state that the last tap on a slip led to. @type {State | undefined} */
let tapped;

/** Brings the explanation of a tapped slip into view, also after the answer has pushed it down. @param {Explorer} explorer */
export function revealSlip({ state }) {
  if (state === tapped) byId("game-note", HTMLElement).scrollIntoView({ block: "nearest" });
}

/** @param {Explorer} explorer @param {boolean} isSlip @param {() => void} go @param {(Node | string)[]} label */
function moveButton(explorer, isSlip, go, ...label) {
  return button(isSlip ? "slip" : "", () => {
    go();
    tapped = isSlip ? explorer.state : undefined;
    revealSlip(explorer);
  }, ...label);
}

/** @param {Explorer} explorer */
export function showLine(explorer) {
  const { line, ply } = explorer.state;
  const list = byId("line", HTMLElement);
  const hadFocus = list.contains(document.activeElement);
  const buttons = line.slice(1).map(({ slip }, before) => {
    const { turn, number, move } = printed(line, before + 1);
    const label = html("span", "", turn === "w" || before === 0 ? number : "");
    const step = moveButton(explorer, Boolean(slip), () => explorer.goTo(before + 1), label, move);
    if (slip) step.title = words.slip(number + move, slip);
    step.tabIndex = -1;
    return step;
  });
  list.replaceChildren(...buttons.map((step) => html("li", "", step)));
  const current = buttons[ply - 1];
  if (!current) return list.scrollTo(0, 0);
  current.ariaCurrent = "step";
  list.scrollTo(current.offsetLeft - (list.clientWidth - current.offsetWidth) / 2, current.offsetTop - (list.clientHeight - current.offsetHeight) / 2);
  if (hadFocus) current.focus({ preventScroll: true });
}

/** @param {Explorer} explorer */
export function showGame(explorer) {
  const { state } = explorer;
  const { game, ply } = state;
  byId("game", HTMLElement).hidden = !game;
  if (!game) return;
  const lastShared = sharedSteps(game.line, state.line) - 1;

  // A slip is explained on both sides of it: where it is to come, and where it has been played.
  const near = ply <= lastShared ? [ply, ply + 1] : [];
  const slips = near.flatMap((at) => {
    const slip = game.line[at]?.slip;
    return slip ? [words.slip(withNumber(game.line, at), slip)] : [];
  });
  setText("game-note", (ply === 0 || slips.length === 0 ? [game.note, ...slips] : slips).join("\n"));

  /** @param {boolean} isSlip @param {number} to @param {string} label */
  const link = (isSlip, to, label) => moveButton(explorer, isSlip, () => explorer.show({ ...state, line: game.line, ply: to }), label);
  const links = game.line.flatMap(({ slip }, at) => (slip ? [link(true, at - 1, withNumber(game.line, at))] : []));
  if (lastShared + 1 < state.line.length) links.push(link(false, Math.min(ply, lastShared), "Back to the game"));
  const row = byId("game-links", HTMLElement);
  const focused = [...row.children].findIndex((it) => it === document.activeElement);
  row.replaceChildren(...links);
  if (focused >= 0) (links[focused] ?? byId("forward", HTMLElement)).focus({ preventScroll: true });
}

/** @param {Step[]} line @param {number} ply */
function withNumber(line, ply) {
  const { number, move } = printed(line, ply);
  return number + move;
}
