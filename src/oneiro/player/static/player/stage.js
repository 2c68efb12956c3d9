/** The pictures of reality and the dream, or their numbers where there is no picture. */

/** @import { Hello, Row } from "../protocol.js" */
/** @import { Moment } from "./screen.js" */
import { element, setAttribute, setShown, setText } from "../dom.js";
import { count, figure } from "../format.js";
import { isSmall } from "../picture.js";
import { facts } from "../widgets.js";
import { numbersOnStage, numbersTable } from "./numbers.js";

const TITLES = { real: "Real", dream: "Dream", difference: "Difference" };
const NAMES = /** @type {(keyof typeof TITLES)[]} */ (Object.keys(TITLES));

/** @param {Hello} hello @param {Row | undefined} row @param {keyof typeof TITLES} name */
function caption(hello, row, name) {
  if (name === "difference") return "";
  if (name === "dream" && row?.dream?.seeing) return "still following reality";
  const score = name === "real" || hello.predicts_reward ? row?.[name]?.score : null;
  return score == null ? "" : `return ${figure(Math.round(1000 * score) / 1000)}`;
}

/** @param {string} name @param {string} title @param {HTMLElement} content */
function pane(name, title, content) {
  const note = element("span", "figure");
  const root = element("figure", `pane ${name}`, element("figcaption", {}, element("b", {}, title), note), content);
  return { root, note };
}

/** @param {Hello} hello @param {Record<string, HTMLCanvasElement>} canvases */
export function stage(hello, canvases) {
  const panes = NAMES.map((name) => {
    canvases[name].setAttribute("role", "img");
    canvases[name].setAttribute("aria-label", `${TITLES[name]} picture`);
    return { name, ...pane(name, TITLES[name], canvases[name]) };
  });
  const table = numbersTable(hello.numbers);
  const numbers = pane("numeric", "Observation", table.root);
  const blank = element("p", "hint", "There is no picture to show here. The panels follow along.");
  const place = element("span", "figure");
  const speed = element("span", "figure");
  const root = element(
    "div",
    { class: "stage", tabindex: -1, role: "group", "aria-label": "Stage" },
    element("div", "panes", ...panes.map((each) => each.root), numbers.root, blank),
    element("footer", {}, place, speed),
  );
  let second = { start: 0, frames: 0 };
  let framesASecond = 0;

  return {
    root,
    /** Called for every view, since the numbers are then the picture. @param {Moment} moment */
    take(moment) {
      const { drawnAt, state } = moment.view;
      second.frames += 1;
      if (!state.playing || drawnAt - second.start >= 1000) {
        framesASecond = state.playing ? Math.round((1000 * second.frames) / (drawnAt - second.start)) : 0;
        second = { start: drawnAt, frames: 0 };
      }
      if (numbersOnStage(hello, moment)) table.update(moment.row);
    },
    /** @param {Moment} moment */
    update(moment) {
      const { row, view } = moment;
      for (const { name, root, note } of panes) {
        const size = view.drawn[name];
        setShown(root, size);
        if (!size) continue;
        setAttribute(root, "style", `--ratio: ${size.width / size.height}`);
        root.classList.toggle("pixelated", isSmall(size));
        setText(note, caption(hello, row, name));
      }
      const numeric = numbersOnStage(hello, moment);
      const pictures = Object.keys(view.drawn).length;
      setShown(numbers.root, numeric);
      setShown(blank, !numeric && pictures === 0);
      const side = row?.dream ? "dream" : "real";
      const note = caption(hello, row, side);
      setText(numbers.note, side === "dream" && note.startsWith("return") ? `dreamt ${note}` : note);
      setAttribute(root, "data-mode", row?.dream ? (row.real ? "both" : "dream") : "real");
      const ending = row?.last && (row.terminal ? "episode over" : "out of time");
      setText(place, row ? facts(`step ${count(row.elapsed)}`, ending ?? null) : "");
      setText(speed, !view.state.playing ? "paused" : framesASecond > 0 ? `${framesASecond} frames/s` : "");
    },
  };
}
