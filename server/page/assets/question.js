// The box in which a position or a game is typed or pasted, and the choice of the variant.

import { byId } from "./dom.js";
import { readInput } from "./input.js";
import { fenOf } from "./line.js";
import { VARIANTS } from "./position.js";

/** @import { Explorer } from "./explorer.js" */

export class Question {
  #box = byId("fen", HTMLTextAreaElement);
  #variant = byId("variant", HTMLSelectElement);
  #explorer;
  #shown = "";

  /** @param {Explorer} explorer */
  constructor(explorer) {
    this.#explorer = explorer;
    const form = byId("ask", HTMLFormElement);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
    this.#box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    this.#variant.addEventListener("change", () => this.#lookUp(this.#box.value.trim() || fenOf(explorer.state)));
    // A whole position or game can be pasted anywhere on the page, and replaces what the box holds.
    document.addEventListener("paste", (event) => {
      const text = event.clipboardData?.getData("text") ?? "";
      if (readInput(text).kind === "other") return;
      event.preventDefault();
      this.#box.value = text;
      this.#submit();
    });
  }

  /** Shows the position on the board. While that stays the same, so does what is being typed. */
  follow() {
    const { state } = this.#explorer;
    const place = `${state.id} ${fenOf(state)}`;
    if (place === this.#shown) return;
    this.#shown = place;
    this.#box.value = fenOf(state);
    this.#variant.value = VARIANTS.includes(state.variant) ? state.variant : "";
  }

  focus() {
    this.#box.focus();
    this.#box.select();
  }

  #submit() {
    // This closes a phone's keyboard, and lets the arrow keys move through the line.
    this.#box.blur();
    this.#variant.blur();
    this.#lookUp(this.#box.value);
  }

  /** @param {string} text */
  #lookUp(text) {
    this.#shown = "";
    this.#explorer.lookUp(text, this.#variant.value || this.#explorer.state.variant);
  }
}
