// Joins the parts: commands go to the explorer, and its changes go to the views.

import { followHistory, linkTo, record } from "./address.js";
import { address } from "./api.js";
import { Board } from "./board.js";
import { byId, setText } from "./dom.js";
import { Editor } from "./editor.js";
import { Explorer } from "./explorer.js";
import { Gestures } from "./gestures.js";
import { listenToKeys } from "./keys.js";
import { revealSlip, showGame, showLine } from "./line-view.js";
import { fenOf } from "./line.js";
import { MoveList } from "./move-list.js";
import { Mover } from "./mover.js";
import { VARIANTS, writeFen } from "./position.js";
import { Question } from "./question.js";
import { showSummary } from "./summary.js";

/** @import { Reply } from "./api.js" */
/** @import { State } from "./line.js" */

/** @type {Explorer} */
const explorer = new Explorer(followHistory((state) => explorer.show(state)), render);
const board = new Board();
const question = new Question(explorer);
const moveList = new MoveList(board, explorer);
const mover = new Mover(board, explorer);
const editor = new Editor(board, explorer);
const gestures = new Gestures(board, editor.palette, () => (editor.isOpen ? editor : mover));

/** What the views show. They are left alone while it holds, so a reply cannot disturb a drag. @type {{state?: State, reply?: Reply, onBoard?: string}} */
let drawn = {};

function render() {
  const { state, reply, ahead: { position, lastUci } } = explorer;
  const onBoard = `${state.id} ${position && writeFen(position)} ${lastUci}`;
  if (onBoard !== drawn.onBoard) {
    letGo();
    board.show(position, lastUci);
  }
  if (reply !== drawn.reply) {
    moveList.show();
    mover.select();
  }
  if (state !== drawn.state) renderState(state);
  board.mark({ best: explorer.hasQueue ? undefined : explorer.best });
  showSummary(explorer);
  if (reply !== drawn.reply) revealSlip(explorer);
  drawn = { state, reply, onBoard };

  const usable = {
    first: state.ply > 0,
    back: state.ply > 0,
    // During a wait these two are taken, and carried out in their turn.
    forward: Boolean(explorer.wait || state.line[state.ply + 1] || explorer.best),
    "best-line": Boolean(explorer.wait || explorer.hasBestLine),
  };
  // Not `disabled`, which would take the keyboard's focus away.
  for (const [id, is] of Object.entries(usable)) byId(id, HTMLElement).ariaDisabled = String(!is);
}

/** @param {State} state */
function renderState(state) {
  record(state);
  editor.follow();
  question.follow();
  showLine(explorer);
  showGame(explorer);
  const json = byId("json", HTMLAnchorElement);
  if (VARIANTS.includes(state.variant) && fenOf(state)) json.href = address(state.variant, fenOf(state));
  else json.removeAttribute("href");
}

async function share() {
  const link = linkTo(explorer.state);
  try {
    await navigator.clipboard.writeText(link);
    setText("share", "Copied");
    setTimeout(() => setText("share", "Copy link"), 1500);
  } catch {
    // Browsers keep the clipboard from a page that came over plain HTTP.
    prompt("A link to this position:", link);
  }
}

function letGo() {
  gestures.cancel();
  mover.select("");
}

/** @type {Record<string, () => unknown>} */
const BUTTONS = {
  first: () => explorer.goTo(0),
  back: () => explorer.back(),
  forward: () => explorer.forward(),
  "best-line": () => explorer.addBestLine(),
  flip: () => board.flip(),
  edit: () => (letGo(), editor.start()),
  retry: () => explorer.failure?.retry?.(),
  share,
};

const COMMON_KEYS = { f: BUTTONS.flip, "/": () => question.focus() };
const EDITING_KEYS = { ...COMMON_KEYS, escape: () => (letGo(), editor.finish()) };
const PLAYING_KEYS = {
  ...COMMON_KEYS,
  home: BUTTONS.first,
  arrowleft: BUTTONS.back,
  arrowright: BUTTONS.forward,
  end: () => explorer.end(),
  arrowdown: () => explorer.whenAnswered(() => moveList.focusNext(1)),
  arrowup: () => explorer.whenAnswered(() => moveList.focusNext(-1)),
  escape: letGo,
  l: BUTTONS["best-line"],
  e: BUTTONS.edit,
};

for (const [id, command] of Object.entries(BUTTONS)) byId(id, HTMLElement).addEventListener("click", command);
listenToKeys(explorer, moveList.element, () => (editor.isOpen ? EDITING_KEYS : PLAYING_KEYS));
explorer.show(explorer.state);
