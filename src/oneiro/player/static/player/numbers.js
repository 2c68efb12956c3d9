/** The observation's numbers, real against dreamt. */

/** @import { Hello, Row } from "../protocol.js" */
/** @import { Moment, Part } from "./screen.js" */
import { element, setAttribute, setShown, setText } from "../dom.js";
import { figure } from "../format.js";
import { meter } from "../meter.js";
import { card } from "../widgets.js";

const SIDES = /** @type {const} */ (["real", "dream"]);

/** Whether a side has no picture, so that its numbers take the stage. @param {Hello} hello @param {Moment} moment */
export const numbersOnStage = (hello, { row, view }) =>
  hello.numbers.length > 0 && SIDES.some((side) => row?.[side]?.numbers.length && !view.drawn[side]);

/** @param {string[]} names */
export function numbersTable(names) {
  const lines = names.map((name) => {
    const cells = SIDES.map((side) => ({ side, bar: meter(side), text: element("span", `figure ${side}`) }));
    const bars = element("div", "bars", ...cells.map(({ bar }) => bar.root));
    const root = element(
      "li",
      {},
      element("span", { class: "label", title: name }, name),
      bars,
      ...cells.map(({ text }) => text),
    );
    return { root, cells, reach: 1e-9 };
  });
  const titles = [
    element("span"),
    element("span"),
    element("span", "real", "real"),
    element("span", "dream", "dreamt"),
  ];
  const root = element(
    "ul",
    { class: "numbers", tabindex: 0, "aria-label": "Numbers observed" },
    element("li", "titles", ...titles),
    ...lines.map((line) => line.root),
  );
  return {
    root,
    /** @param {Row | undefined} row */
    update(row) {
      setAttribute(root, "data-sides", SIDES.filter((side) => row?.[side]).join(" "));
      lines.forEach((line, place) => {
        const values = SIDES.map((side) => row?.[side]?.numbers[place]);
        // Observations come without bounds, so each bar is scaled to the largest size seen so far.
        line.reach = Math.max(line.reach, ...values.map((value) => Math.abs(value ?? 0)));
        line.cells.forEach(({ bar, text }, side) => {
          bar.set(0.5, 0.5 + (values[side] ?? 0) / (2 * line.reach));
          setText(text, figure(values[side]));
        });
      });
    },
  };
}

/** @param {Hello} hello @returns {Part[]} */
export function observationPanel(hello) {
  if (hello.numbers.length === 0) return [];
  const table = numbersTable(hello.numbers);
  const root = card("Observation", null, table.root);
  /** @param {Moment} moment */
  function update(moment) {
    setShown(root, !numbersOnStage(hello, moment));
    if (!root.hidden) table.update(moment.row);
  }
  return [{ root, update }];
}
