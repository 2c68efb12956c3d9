/** The checkpoints of the selected runs, and how their settings differ. */

/** @import { Selected } from "./page.js" */
import { element, refill, setShown, setText } from "../dom.js";
import { count, plural } from "../format.js";
import { playerLink } from "../routes.js";
import { card, swatch } from "../widgets.js";

/** @param {Selected} selected */
const nameOf = ({ run, colour }) => element("span", "named", swatch(colour), element("span", {}, run.name));

/** @param {unknown} value */
const written = (value) => (value === undefined ? "–" : typeof value === "string" ? value : JSON.stringify(value));

/** @param {Selected} selected */
function checkpointLinks({ run, detail }) {
  if (detail.checkpoints.length === 0) return [element("span", "hint", "None yet")];
  return detail.checkpoints.map((step) =>
    element(
      "a",
      {
        class: "button small",
        href: playerLink(run.id, step),
        title: `Play ${run.name} as it was at step ${count(step)}`,
      },
      count(step),
      step === detail.best && element("span", "best", "best"),
    ),
  );
}

export function checkpointsCard() {
  const list = element("ul", "checkpoints");
  const root = card("Checkpoints", null, list);
  return {
    root,
    /** @param {Selected[]} selected */
    update(selected) {
      setShown(root, selected.length > 0);
      const content = selected.map(({ run, detail, colour }) => [run.id, detail.checkpoints, detail.best, colour]);
      refill(list, content, () =>
        selected.map((each) => element("li", {}, nameOf(each), element("div", "row", ...checkpointLinks(each)))),
      );
    },
  };
}

export function settingsCard() {
  const note = element("span", "hint");
  const table = element("table", "settings");
  const scroller = element(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": "Table of settings" },
    table,
  );
  const root = card("Settings", note, scroller);
  return {
    root,
    /** @param {Selected[]} selected */
    update(selected) {
      const comparing = selected.length > 1;
      const keys = new Set(selected.flatMap(({ detail }) => Object.keys(detail.config)));
      const rows = [...keys]
        .map((key) => ({ key, values: selected.map(({ detail }) => written(detail.config[key])) }))
        .filter(({ values }) => !comparing || new Set(values).size > 1);
      setShown(root, selected.length > 0);
      setShown(scroller, rows.length > 0);
      setText(note, comparing ? plural(rows.length, "difference") : "Tick a second run to see what differs");
      refill(table, [rows, selected.map(({ run, colour }) => [run.name, colour])], () => [
        element(
          "thead",
          {},
          element("tr", {}, element("th", {}, "Setting"), ...selected.map((each) => element("th", {}, nameOf(each)))),
        ),
        element(
          "tbody",
          {},
          ...rows.map(({ key, values }) =>
            element("tr", {}, element("th", { scope: "row" }, key), ...values.map((value) => element("td", {}, value))),
          ),
        ),
      ]);
    },
  };
}
