/**
 * Charts, drawn by Plotly. It loads on first use, and draws one visible chart at a time with a rest between, so that
 * it never takes much of the processor. It is handed only numbers: names go in a legend of plain text.
 */

/** @import { Numbers } from "./protocol.js" */
import { element, refill, setShown, setText } from "./dom.js";
import { swatch } from "./widgets.js";

/** @typedef {{name?: string, colour: string, x: Numbers, y: Numbers, style?: object}} Series */
/** @typedef {{series: Series[], range?: [number, number], xaxis?: object, yaxis?: object}} Plot */

const MARGIN = { l: 42, r: 10, t: 6, b: 22 };
const GRID = "rgba(138, 146, 166, 0.18)";
const AXIS = { gridcolor: GRID, zeroline: false, automargin: false, fixedrange: true, exponentformat: "SI" };
/** How many times as long as a drawing took to rest after it, in a chart that changes all the time. */
const REST = 7;
const LONGEST_REST_MILLISECONDS = 500;

/** @type {Promise<boolean> | undefined} */
let library;
/** @type {Set<Chart>} */
const waiting = new Set();
let busy = false;

export function loadPlotly() {
  library ??= new Promise((resolve) => {
    const script = element("script", { src: "vendor/plotly.min.js" });
    script.addEventListener("load", () => resolve(true));
    script.addEventListener("error", () => {
      library = undefined;
      resolve(false);
    });
    document.head.append(script);
  });
  return library;
}

async function drawWaiting() {
  if (busy) return;
  busy = true;
  try {
    if (!(await loadPlotly())) return;
    for (const chart of waiting) {
      waiting.delete(chart);
      const start = performance.now();
      await chart.draw();
      const rest = chart.moving ? Math.min(REST * (performance.now() - start), LONGEST_REST_MILLISECONDS) : 0;
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
  } finally {
    busy = false;
  }
}

export class Chart {
  moving = false;
  #paper = element("div", "paper");
  #cursor = element("i", { class: "cursor", hidden: true });
  #note = element("p", { class: "chart-note", hidden: true });
  #legend = element("ul", "legend");
  /** @type {(() => Plot) | null} */
  #plot = null;
  /** @type {[number, number] | undefined} */
  #range;
  /** @type {number | null} */
  #at = null;
  #visible = false;
  #stale = false;
  /** What is on the paper, as JSON. */
  #drawn = "";
  #size = { width: 0, height: 0 };
  #options;

  /** @param {string} label @param {AbortSignal} signal @param {{hover?: boolean, bare?: boolean, empty?: string}} options */
  constructor(label, signal, options = {}) {
    this.#options = options;
    const frame = element(
      "div",
      { class: "plot", role: "img", "aria-label": label },
      this.#paper,
      this.#cursor,
      this.#note,
    );
    this.root = element("div", "chart", frame, this.#legend);
    const sight = new IntersectionObserver((entries) => {
      this.#visible = entries[entries.length - 1].isIntersecting;
      this.#queue();
    });
    const size = new ResizeObserver(([{ contentRect }]) => {
      this.#size = { width: Math.floor(contentRect.width), height: Math.floor(contentRect.height) };
      this.#stale = true;
      this.#queue();
    });
    sight.observe(frame);
    size.observe(frame);
    signal.addEventListener("abort", () => {
      sight.disconnect();
      size.disconnect();
      this.#plot = null;
      if (this.#drawn) Plotly.purge(this.#paper);
    });
  }

  /** @param {() => Plot} plot Called only when the chart's turn comes. @param {boolean} moving */
  show(plot, moving = false) {
    this.#plot = plot;
    this.moving = moving;
    this.#stale = true;
    this.#queue();
  }

  /** Mark a place along a plot that has a `range`. @param {number | null} at */
  point(at) {
    this.#at = at;
    const [low, high] = this.#range ?? [0, 0];
    const inside = at !== null && high > low && at >= low && at <= high;
    setShown(this.#cursor, inside);
    if (!inside) return;
    this.#cursor.style.left = `${MARGIN.l + ((at - low) / (high - low)) * (this.#size.width - MARGIN.l - MARGIN.r)}px`;
  }

  #queue() {
    if (!this.#visible || !this.#stale || !this.#plot) return;
    waiting.add(this);
    drawWaiting();
  }

  async draw() {
    if (!this.#plot || !this.#visible || this.#size.width === 0) return;
    this.#stale = false;
    const plot = this.#plot();
    const content = JSON.stringify([plot, this.#size]);
    if (content === this.#drawn) return;
    this.#drawn = content;
    const { series, range, xaxis, yaxis } = plot;
    const { hover = false, bare = false, empty = "" } = this.#options;
    const named = series.filter(({ name }) => name);
    refill(
      this.#legend,
      named.map(({ name, colour }) => [name, colour]),
      () => named.map(({ name, colour }) => element("li", {}, swatch(colour), element("span", {}, name))),
    );
    const blank = series.every(({ y }) => y.every((value) => value === null));
    setText(this.#note, empty);
    setShown(this.#note, blank && empty);
    const traces = series.map(({ colour, x, y, style }) => ({
      type: "scatter",
      mode: x.length === 1 ? "markers" : "lines",
      x,
      y,
      line: { color: colour, width: 1.75 },
      marker: { color: colour, size: 5 },
      hovertemplate: "%{y:.4~g} at %{x:,.6~r}<extra></extra>",
      ...style,
    }));
    const visible = !bare && !blank;
    const layout = {
      ...this.#size,
      margin: bare ? { l: 4, r: 4, t: 4, b: 4 } : MARGIN,
      paper_bgcolor: "rgba(0, 0, 0, 0)",
      plot_bgcolor: "rgba(0, 0, 0, 0)",
      font: { family: "inherit", size: 11 },
      showlegend: false,
      dragmode: false,
      xaxis: { ...AXIS, type: "linear", visible, showgrid: false, nticks: 6, range, ...xaxis },
      yaxis: { ...AXIS, type: "linear", visible, nticks: hover ? 8 : 5, ticklabelstandoff: 4, ...yaxis },
    };
    await Plotly.react(this.#paper, traces, layout, { staticPlot: !hover, displayModeBar: false });
    this.#range = blank ? undefined : range;
    this.point(this.#at);
  }
}
