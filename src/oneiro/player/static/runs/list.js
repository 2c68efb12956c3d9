/** The list of runs, with the status and verdict of each. */

/** @import { RunSummary } from "../protocol.js" */
import { element, refill, setShown, setText } from "../dom.js";
import { ago, compact, figure } from "../format.js";
import { icon } from "../icons.js";
import { playerLink } from "../routes.js";
import { facts } from "../widgets.js";

/** @param {RunSummary} run */
const verdict = ({ passed }) => (passed === null ? "" : passed ? "passed" : "missed");

/** @param {RunSummary} run */
const description = ({ algorithm, env, seed }) => facts(algorithm, env, seed !== null && `seed ${seed}`);

/** @param {RunSummary} run @param {string} filter */
function matches(run, filter) {
  const text = facts(
    run.id,
    run.name,
    description(run),
    run.status,
    verdict(run),
    run.has_model && "dreams",
  ).toLowerCase();
  return filter
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** @param {RunSummary} run */
function progress({ status, steps, budget }) {
  const unfinished = budget && status !== "finished";
  return [
    element("span", `status ${status}`, status),
    steps !== null &&
      status !== "damaged" &&
      element("small", {}, unfinished ? `${compact(steps)} of ${compact(budget)}` : `${compact(steps)} steps`),
    status === "running" &&
      budget !== null &&
      element("progress", { value: steps ?? 0, max: budget, "aria-label": "Progress" }),
  ];
}

/** @param {RunSummary} run */
function result(run) {
  const attributes = { class: `verdict ${verdict(run)}`, title: run.goal ? `Goal: ${run.goal}` : false };
  return [
    element("span", "figure", figure(run.mean_return)),
    run.passed !== null && element("small", attributes, icon(run.passed ? "tick" : "cross"), verdict(run)),
  ];
}

/** @param {string} id @param {(id: string, on: boolean) => void} select */
function runRow(id, select) {
  const box = element("input", { type: "checkbox" });
  box.addEventListener("change", () => select(id, box.checked));
  const name = element("span", "run-name");
  const status = element("div", "run-status");
  const outcome = element("div", "run-result");
  const open = element("a", { class: "button", href: playerLink(id) }, icon("play"), "Play");
  const error = element("p", "run-error");
  const root = element("li", "run", element("label", {}, box, name), status, outcome, open, error);
  return {
    root,
    /** @param {RunSummary} run @param {string | undefined} colour */
    update(run, colour) {
      box.checked = colour !== undefined;
      box.disabled = run.status === "damaged" && !box.checked;
      box.style.accentColor = colour ?? "";
      box.setAttribute("aria-label", `Compare ${run.name}`);
      open.setAttribute("aria-label", `Play ${run.name}`);
      setShown(open, run.status !== "damaged");
      const about = facts(description(run), run.modified > 0 && ago(run.modified));
      refill(name, [run.name, about, run.has_model], () => [
        element("b", { title: id }, run.name, run.has_model && element("span", "badge", icon("moon"), "dreams")),
        element("small", {}, about),
      ]);
      refill(status, [run.status, run.steps, run.budget], () => progress(run));
      refill(outcome, [run.mean_return, run.passed], () => result(run));
      setText(error, run.error ?? "");
      setShown(error, run.error);
    },
  };
}

/** @param {(id: string, on: boolean) => void} select */
export function runList(select) {
  /** @type {Map<string, ReturnType<typeof runRow>>} */
  const rows = new Map();
  const list = element("ul");
  const none = element("p", "hint padded", "No run matches the filter.");
  const titles = ["Run", "Status", "Return"].map((title) => element("span", {}, title));
  const head = element("div", { class: "run titles", "aria-hidden": "true" }, ...titles);
  return {
    root: element("section", { class: "card flush", "aria-label": "Runs" }, head, list, none),
    /** @param {RunSummary[]} runs @param {Map<string, string>} colours @param {string} filter */
    update(runs, colours, filter) {
      const present = new Set(runs.map(({ id }) => id));
      for (const [id, row] of rows) {
        if (present.has(id)) continue;
        row.root.remove();
        rows.delete(id);
      }
      // New runs go on top and the rest keep their places, so that nothing moves from under the pointer.
      for (const run of runs.toSorted((a, b) => a.modified - b.modified)) {
        const row = rows.get(run.id) ?? runRow(run.id, select);
        if (!rows.has(run.id)) list.prepend(row.root);
        rows.set(run.id, row);
        row.update(run, colours.get(run.id));
        setShown(row.root, matches(run, filter));
      }
      setShown(none, !runs.some((run) => matches(run, filter)));
    },
  };
}
