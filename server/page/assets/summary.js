// Shows what stands over the moves: the verdict, the wait for it, or why there is none.

import { byId, setText } from "./dom.js";
import { fenOf } from "./line.js";
import { parseFen } from "./position.js";
import * as words from "./words.js";

/** @import { Explorer } from "./explorer.js" */

/** @param {Explorer} explorer */
export function showSummary({ state, reply, wait, failure }) {
  const position = parseFen(fenOf(state));
  const verdict = reply && position ? words.verdict(reply.report, position.turn) : "";
  document.title = verdict ? `${verdict} · syzring` : "syzring";
  setText("verdict", verdict);
  setText("reason", reply && position ? words.reason(reply.report, position) : "");
  setText("cost", reply ? words.cost(reply.timing) : "");
  setText("wait", failure ? "" : wait);
  setText("error", failure?.text ?? "");
  byId("answer", HTMLElement).ariaBusy = String(Boolean(wait && !failure));

  const retry = byId("retry", HTMLElement);
  if (!failure?.retry && retry === document.activeElement) byId("moves", HTMLElement).focus({ preventScroll: true });
  retry.hidden = !failure?.retry;
}
