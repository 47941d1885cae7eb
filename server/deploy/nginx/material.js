// The key on which syzring.conf hashes: a position's material, whichever colour has which side.

const BOARD = /(?:^|&)fen=[^&/]*?((?:[1-8KQRBNP~]+\/){7}[1-8KQRBNP~]+)/i;

/**
 * Unlike decodeURIComponent, this takes any bytes, as the server does.
 * @param {string} query
 */
function decode(query) {
  return query.replace(/%[0-7][0-9a-f]/gi, (code) => String.fromCharCode(parseInt(code.slice(1), 16)));
}

/**
 * @param {string} board
 * @param {string} letters those of one side
 */
function army(board, letters) {
  const pieces = letters.split("").map((letter) => letter.repeat(board.split(letter).length - 1));
  return pieces.join("").toUpperCase();
}

/**
 * Such as "KRPvKR", or "" if the query has no board.
 * @param {{variables: {args?: string}}} request
 * @returns {string}
 */
function key(request) {
  const found = BOARD.exec(decode(request.variables.args || ""));
  if (!found) return "";
  return [army(found[1], "KQRBNP"), army(found[1], "kqrbnp")].sort().reverse().join("v");
}

export default { key };
