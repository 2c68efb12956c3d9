/** One metric of the selected runs, overlaid. */

/** @import { Selected } from "./page.js" */
import { Chart } from "../chart.js";
import { element, setShown } from "../dom.js";
import { card, segmented, setOptions } from "../widgets.js";

const PREFERRED = ["episode/return", "loss/total"];

/** @param {AbortSignal} signal */
export function curvesCard(signal) {
  /** @type {Selected[]} */
  let selected = [];
  /** @type {"step" | "seconds"} */
  let along = "step";
  let wanted = "";

  const chart = new Chart("Curves of the selected runs", signal, {
    hover: true,
    empty: "Tick runs to overlay their curves.",
  });
  const metrics = element("select", { "aria-label": "Metric" });
  metrics.addEventListener("change", () => {
    wanted = metrics.value;
    render();
  });
  const axis = segmented(
    "Horizontal axis",
    [
      ["step", "Steps"],
      ["seconds", "Seconds"],
    ],
    (value) => {
      along = value;
      render();
    },
  );
  const choices = element("div", "row", metrics, axis.root);

  function render() {
    const names = [...new Set(selected.flatMap(({ detail }) => Object.keys(detail.curves)))].sort();
    const metric = [wanted, ...PREFERRED].find((name) => names.includes(name)) ?? names[0] ?? "";
    setOptions(
      metrics,
      names.map((name) => [name, name]),
      metric,
    );
    setShown(choices, names.length > 0);
    axis.set(along);
    const series = selected.map(({ run, detail, colour }) => {
      const curve = detail.curves[metric];
      return {
        name: curve ? run.name : `${run.name} (not logged)`,
        colour,
        x: curve?.[along] ?? [],
        y: curve?.value ?? [],
      };
    });
    chart.show(() => ({ series }));
  }

  const root = card("Curves", choices, chart.root);
  root.classList.add("curves");
  return {
    root,
    /** @param {Selected[]} runs */
    update(runs) {
      selected = runs;
      render();
    },
  };
}
