// The legal moves, grouped by their result.

import { button, byId, html } from "./dom.js";
import * as words from "./words.js";

/** @import { Move, Report } from "./api.js" */
/** @import { Board } from "./board.js" */
/** @import { Explorer } from "./explorer.js" */

/** The system's own limit, about 500 ms, would also take in somebody who clicks through a line. */
const DOUBLE_CLICK_MS = 250;

export class MoveList {
  element = byId("moves", HTMLElement);
  /** It takes the top move's place, and its clicks, while there is no answer. */
  #standIn = byId("top-move", HTMLElement);
  #board;
  #explorer;
  #playedAtMs = -Infinity;

  /** @param {Board} board @param {Explorer} explorer */
  constructor(board, explorer) {
    this.#board = board;
    this.#explorer = explorer;
    // By the second click of a double click, something else lies under the pointer.
    addEventListener("click", (event) => {
      if (event.detail !== 2 || event.timeStamp - this.#playedAtMs > DOUBLE_CLICK_MS) return;
      event.preventDefault();
      event.stopPropagation();
    }, { capture: true });
    for (const area of [this.element, this.#standIn]) area.addEventListener("click", (event) => event.isTrusted && (this.#playedAtMs = event.timeStamp));
    this.#standIn.addEventListener("click", () => explorer.whenAnswered(() => this.element.querySelector("button")?.click()));
  }

  /** Shows the moves of the answer, or none while there is no answer. */
  show() {
    const report = this.#explorer.reply?.report;
    const hadFocus = this.element.contains(document.activeElement);
    const top = this.element.querySelector("button");
    if (top) this.#standIn.style.cssText = `top: ${top.offsetTop}px; left: ${top.offsetLeft}px; width: ${top.offsetWidth}px; height: ${top.offsetHeight}px`;
    this.element.replaceChildren(...(report ? this.#groups(report) : []));
    if (!hadFocus) return;
    // The list itself keeps the focus until there is a best move to take it.
    const best = this.element.querySelector("button.best");
    (best instanceof HTMLElement ? best : this.element).focus({ preventScroll: true });
    if (report) byId("summary", HTMLElement).scrollIntoView({ block: "nearest" });
  }

  /** @param {1 | -1} step */
  focusNext(step) {
    const buttons = [...this.element.querySelectorAll("button")];
    const place = buttons.findIndex((it) => it === document.activeElement);
    buttons.at(place < 0 && step < 0 ? -1 : (place + step) % buttons.length)?.focus();
  }

  /** @param {Report} report */
  #groups(report) {
    return Object.values(words.RESULTS).flatMap((result) => {
      const moves = report.moves.filter((move) => words.result(move) === result);
      const causes = new Set(moves.map((move) => move.whyUnknown));
      return [...causes].map((cause) => {
        const items = moves.filter((move) => move.whyUnknown === cause).map((move) => this.#item(move));
        const heading = html("h3", "", result.heading, " ", html("span", "", String(items.length)));
        const why = cause && cause !== report.whyUnknown ? [html("p", "", cause)] : [];
        return html("section", result.tone, heading, ...why, html("ul", "", ...items));
      });
    });
  }

  /** @param {Move} move */
  #item(move) {
    const isBest = move === this.#explorer.best;
    const item = button(isBest ? "best" : "", () => this.#explorer.play(move), html("b", "", move.san), " ", html("span", "", words.moveFacts(move).join("\n")));
    if (isBest) item.title = "A best move";
    // Not `pointerenter`, which also comes when a new list appears under a pointer at rest.
    item.addEventListener("pointermove", ({ pointerType }) => pointerType === "touch" || this.#board.mark({ pointed: move }));
    item.addEventListener("focus", () => item.matches(":focus-visible") && this.#board.mark({ pointed: move }));
    for (const event of ["pointerleave", "blur"]) item.addEventListener(event, () => this.#board.mark({ pointed: undefined }));
    return html("li", "", item);
  }
}
