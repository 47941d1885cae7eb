// Shows what stands over the moves: the verdict, the wait for it, or why there is none.

import { byId, setText } from "./dom.js";
import * as words from "./words.js";

/** @import { Explorer } from "./explorer.js" */
/** @import { Position } from "./position.js" */

/** @param {Explorer} explorer @param {Position["turn"]} turn */
export function showSummary({ reply, wait, failure }, turn) {
  const verdict = reply ? words.verdict(reply.report, turn) : "";
  document.title = verdict ? `${verdict} · syzring` : "syzring";
  setText("verdict", verdict);
  setText("reason", reply ? words.reason(reply.report, turn) : "");
  setText("cost", reply ? words.cost(reply.timing) : "");
  setText("wait", wait);
  setText("error", failure?.text ?? "");
  byId("answer", HTMLElement).ariaBusy = String(Boolean(wait));

  const retry = byId("retry", HTMLElement);
  if (!failure?.retry && retry === document.activeElement) byId("moves", HTMLElement).focus({ preventScroll: true });
  retry.hidden = !failure?.retry;
}
