// The address bar and the browser's history.
//
// The address names the position on the board, so it can be shared. The line that led there is
// kept in the history entry, so it survives a reload. Each step forward makes an entry, so the
// browser's Back takes a step back, and its Forward retraces what Back did.

import { escapeFen } from "./api.js";
import { readLink } from "./input.js";
import { fenOf, startingAt, unreadGame } from "./line.js";

/** @import { State } from "./line.js" */

/** @typedef {{state: State, depth: number}} Entry `depth` grows with each new entry, and so tells Back from Forward */

/** It needs only the tables that the server can generate. */
const EXAMPLE = "8/8/8/3k4/8/8/3KP3/8 w - - 0 1";

/** @type {Entry} */
let shown;

/** @param {State} state */
export function linkTo(state) {
  const variant = state.variant === "standard" ? "" : `&variant=${encodeURIComponent(state.variant)}`;
  return new URL(`?fen=${escapeFen(fenOf(state))}${variant}`, location.href).href;
}

/** The state that the page was opened with. @param {(state: State) => void} onVisit gets those of Back and Forward */
export function followHistory(onVisit) {
  addEventListener("popstate", () => {
    const { state, depth } = currentEntry();
    const direction = Math.sign(depth - shown.depth);
    const left = shown.state;
    shown.depth = depth;
    if (state.id === left.id && direction !== 0 && Math.sign(state.ply - left.ply) !== direction) {
      // The page's own buttons have gone back past this entry. As a copy of its neighbour, it is
      // passed over in both directions.
      record(left);
      return history.go(direction);
    }
    // An entry has the line only as far as it went at the time.
    const isInLine = state.id === left.id && left.line[state.ply]?.fen === fenOf(state);
    shown.state = isInLine ? { ...left, ply: state.ply } : state;
    onVisit(shown.state);
  });
  shown = currentEntry();
  return shown.state;
}

/** @returns {Entry} */
function currentEntry() {
  if (history.state?.state) return history.state;
  const { kind, text, variant } = readLink(location.search);
  return { state: kind === "game" ? unreadGame(variant, text) : startingAt(variant, kind === "position" ? text : EXAMPLE), depth: 0 };
}

/** @param {State} state */
export function record(state) {
  const isNew = state.id !== shown.state.id || state.ply > shown.state.ply;
  shown = { state, depth: shown.depth + Number(isNew) };
  try {
    history[isNew ? "pushState" : "replaceState"](shown, "", linkTo(state));
  } catch {
    // Safari refuses a burst of these, as from a key held down. The next one catches up.
  }
}
