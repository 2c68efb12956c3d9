/** The browser's copy of the session's bounded history. */

/** @import { Row, View } from "../protocol.js" */

/** The side that the agent is looking at. @param {Row} row */
const lived = (row) => row.real ?? row.dream;

/** Whether `next` goes on with the episode of `row`. @param {Row} row @param {Row | undefined} next */
export const continues = (row, next) => next !== undefined && !row.last && next.elapsed === row.elapsed + 1;

export class History {
  /** Consecutive rows, oldest first. @type {Row[]} */
  rows = [];

  /** @param {View} view */
  take({ records, state }) {
    const kept = Math.min(state.last + 1, records[0]?.index ?? Infinity);
    while (this.rows.length > 0 && this.rows[this.rows.length - 1].index >= kept) this.rows.pop();
    if (this.rows.length > 0) this.rows.splice(0, state.first - this.rows[0].index);
    this.rows.push(...records);
  }

  /** @param {number} index @returns {Row | undefined} */
  at(index) {
    return this.rows[index - this.rows[0]?.index];
  }

  /** Return the rows from `low` to `high`, both included. @param {number} low @param {number} high */
  between(low, high) {
    const first = this.rows[0]?.index ?? 0;
    return this.rows.slice(Math.max(0, low - first), Math.max(0, high - first + 1));
  }

  /**
   * Return the discounted return that followed each row from `low` on. Where an episode is unfinished or was cut
   * short, its final value stands for the rest; only a terminal state is worth nothing.
   * @param {number} low @param {number} discount
   */
  returnsFrom(low, discount) {
    const rows = this.between(low, Infinity);
    const returns = rows.map((row) => (row.terminal ? 0 : (row.value ?? 0)));
    for (let place = rows.length - 2; place >= 0; place -= 1) {
      const next = rows[place + 1];
      if (continues(rows[place], next)) returns[place] = (lived(next)?.reward ?? 0) + discount * returns[place + 1];
    }
    return returns;
  }
}
