/** A bar along a track. */

import { element, setAttribute } from "./dom.js";
import { clamp } from "./format.js";

export function meter(classes = "") {
  const bar = element("i");
  return {
    root: element("div", `meter ${classes}`, bar),
    /** Fill between two fractions of the track, in either order. @param {number} from @param {number} to */
    set(from, to) {
      const [low, high] = [Math.min(from, to), Math.max(from, to)].map((end) => 100 * clamp(end, 0, 1));
      setAttribute(bar, "style", `left: ${low.toFixed(1)}%; width: ${(high - low).toFixed(1)}%`);
    },
  };
}
