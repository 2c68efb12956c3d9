/** A task's signals, events and reward by source, over the steps of the episode that lead up to the cursor. */

/** @import { Hello, Row } from "../protocol.js" */
/** @import { History } from "./history.js" */
/** @import { Moment, Part } from "./screen.js" */
import { element, setAttribute, setShown, setText, shape } from "../dom.js";
import { figure } from "../format.js";
import { seriesColour } from "../palette.js";
import { card, facts } from "../widgets.js";

const STEPS = 60;
const HEIGHT = 10;

/** @typedef {"signals" | "events" | "rewards"} Kind */

/** @param {History} history @param {Row} row */
const recent = (history, row) =>
  history.between(row.index - Math.min(row.elapsed, STEPS), row.index).flatMap(({ task }) => (task ? [task] : []));

/** A line through a signal's values, between their lowest and highest. @param {number[]} values */
function line(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const level = (/** @type {number} */ value) => (high > low ? (high - value) / (high - low) : 0.5) * HEIGHT;
  return `M${values.map((value, place) => `${STEPS + 1 - values.length + place} ${level(value).toFixed(2)}`).join("L")}`;
}

/** A stroke for what each step added to a running total. @param {number[]} totals */
function strokes(totals) {
  const gains = totals.slice(1).map((total, place) => total - totals[place]);
  const [low, high] = [Math.min(0, ...gains), Math.max(0, ...gains)];
  const level = (/** @type {number} */ gain) => (((high - gain) / (high - low)) * HEIGHT).toFixed(2);
  return gains
    .map((gain, place) => (gain ? `M${STEPS + 1 - gains.length + place} ${level(0)}V${level(gain)}` : ""))
    .join("");
}

/** @param {string} title @param {Kind} kind @param {string[]} names @param {(row: Row) => string} note @returns {Part} */
function panel(title, kind, names, note) {
  const lines = names.map((name, place) => {
    const path = shape("path", { stroke: seriesColour(kind === "signals" ? 0 : place) });
    const box = { viewBox: `-1 -1 ${STEPS + 2} ${HEIGHT + 2}`, preserveAspectRatio: "none", "aria-hidden": "true" };
    const text = element("span", "figure");
    const label = element("span", { class: "label", title: name }, name);
    return { path, text, root: element("li", {}, label, shape("svg", box, path), text) };
  });
  const aside = element("span", "hint");
  const root = card(title, aside, element("ul", `traces ${kind}`, ...lines.map((each) => each.root)));

  /** @param {Moment} moment */
  function update({ row, history }) {
    setShown(root, row?.task);
    if (!row?.task) return;
    setText(aside, note(row));
    const reports = recent(history, row);
    lines.forEach(({ path, text }, place) => {
      const values = reports.map((report) => report[kind][place] ?? 0);
      setAttribute(path, "d", kind === "signals" ? line(values) : strokes(values));
      setText(text, figure(row.task?.[kind][place]));
    });
  }
  return { root, update };
}

/** @param {Hello} hello @returns {Part[]} */
export function taskPanels({ task }) {
  if (!task) return [];
  /** @type {[string, Kind, (row: Row) => string][]} */
  const kinds = [
    ["Signals", "signals", (row) => row.task?.level ?? ""],
    ["Events", "events", (row) => facts(row.task?.outcome ?? null, "this episode")],
    ["Reward by source", "rewards", () => "this episode"],
  ];
  return kinds.flatMap(([title, kind, note]) => (task[kind].length > 0 ? [panel(title, kind, task[kind], note)] : []));
}
