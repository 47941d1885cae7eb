// The keys that work anywhere on the page.

/** @import { Explorer } from "./explorer.js" */

/** All others work as they do elsewhere, so that → never changes the variant. */
const KEYS_OF_A_SELECTOR = ["ArrowUp", "ArrowDown", "Enter"];

/**
 * @param {Explorer} explorer @param {HTMLElement} moveList
 * @param {() => Record<string, (() => unknown) | undefined>} commands those that now apply, by key in lower case
 */
export function listenToKeys(explorer, moveList, commands) {
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    const isTyping = target instanceof HTMLTextAreaElement || (target instanceof HTMLSelectElement && KEYS_OF_A_SELECTOR.includes(key));
    if (isTyping || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    // The move that Enter is meant for may not be in the list yet.
    const isEarly = key === "Enter" && explorer.wait && (target === moveList || explorer.hasQueue);
    const command = isEarly ? () => explorer.whenAnswered(pressFocused) : commands()[key.toLowerCase()];
    if (!command) return;
    event.preventDefault();
    // A key that is held down must not pile up moves, to be played after it is let go.
    if (!(event.repeat && explorer.hasQueue)) command();
  });
}

function pressFocused() {
  if (document.activeElement instanceof HTMLElement) document.activeElement.click();
}
