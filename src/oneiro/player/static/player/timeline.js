/** A slider over the history, marked with its episodes' ends and its dreamt and hand-driven stretches. */

/** @import { Row } from "../protocol.js" */
/** @import { Part } from "./screen.js" */
import { element, setAttribute, shape } from "../dom.js";
import { continues } from "./history.js";

/** Beyond this many, the ends of episodes would hide the rest, so they are drawn shorter. */
const CROWDED = 60;

/** The path of a bar over each stretch of steps that passes a test. @param {Row[]} rows @param {(row: Row) => unknown} test @param {number} top @param {number} height */
function stretches(rows, test, top, height) {
  let path = "";
  let start = -1;
  for (let place = 0; place <= rows.length; place += 1) {
    const inside = place < rows.length && test(rows[place]);
    if (inside && start < 0) start = Math.max(0, place - 1);
    if (inside || start < 0) continue;
    path += `M${start} ${top}H${place - 1}v${height}H${start}z`;
    start = -1;
  }
  return path;
}

/** @param {(index: number) => void} seek @returns {Part} */
export function timeline(seek) {
  const [real, dream, human, ends] = ["real", "dream", "human", "ends"].map((name) => shape("path", { class: name }));
  const marks = shape("svg", { preserveAspectRatio: "none", "aria-hidden": "true" }, real, dream, human, ends);
  const slider = element("input", { type: "range", "aria-label": "Timeline", step: 1 });
  // While a person moves the slider, views of where it was a moment ago must not pull it back.
  let sought = { index: -1, until: 0 };
  slider.addEventListener("input", () => {
    sought = { index: slider.valueAsNumber, until: performance.now() + 500 };
    seek(sought.index);
  });

  return {
    root: element("div", "timeline", marks, slider),
    update({ view: { state }, row, history: { rows } }) {
      setAttribute(slider, "min", state.first);
      setAttribute(slider, "max", state.last);
      if (state.cursor === sought.index) sought.until = 0;
      if (performance.now() >= sought.until) slider.valueAsNumber = state.cursor;
      if (row && !state.playing)
        setAttribute(slider, "aria-valuetext", `Step ${row.elapsed} of the episode with seed ${row.seed}`);
      else slider.removeAttribute("aria-valuetext");

      setAttribute(marks, "viewBox", `0 0 ${Math.max(1, rows.length - 1)} 28`);
      setAttribute(
        real,
        "d",
        stretches(rows, (each) => each.real, 10, 8),
      );
      const alone = stretches(rows, (each) => each.dream && !each.real, 10, 8);
      setAttribute(dream, "d", alone + stretches(rows, (each) => each.dream && each.real, 14, 4));
      setAttribute(
        human,
        "d",
        stretches(rows, (each) => each.human, 21, 3),
      );
      const places = rows.flatMap((each, place) =>
        each.last || (place + 1 < rows.length && !continues(each, rows[place + 1])) ? [place] : [],
      );
      setAttribute(ends, "d", places.map((place) => `M${place} 8v${places.length > CROWDED ? -2 : -5}`).join(""));
    },
  };
}
