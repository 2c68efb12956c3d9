/** One episode, to scrub and play. */

/** @import { Dataset, Episode, Numbers } from "../protocol.js" */
import { Chart } from "../chart.js";
import { element, setText } from "../dom.js";
import { clamp, count, figure } from "../format.js";
import { spokenFor } from "../keys.js";
import { seriesColour } from "../palette.js";
import { card, iconButton, relabel, swatch } from "../widgets.js";
import { cameras } from "./cameras.js";

const USUAL_RATE = 20;

/** A chart whose legend reads out the values at the cursor. @param {string} title @param {Record<string, Numbers>} columns @param {Episode} episode @param {AbortSignal} signal */
function signalsCard(title, columns, { at, rows }, signal) {
  const chart = new Chart(`${title} through the episode`, signal);
  const lines = Object.entries(columns).map(([name, y], place) => ({
    name,
    y,
    colour: seriesColour(place),
    text: element("span", "figure"),
  }));
  const series = lines.map(({ y, colour }) => ({ colour, x: at.slice(0, y.length), y }));
  chart.show(() => ({ series, range: [0, Math.max(1, rows - 1)] }));
  const items = lines.map(({ name, colour, text }) =>
    element("li", { title: name }, swatch(colour), element("span", {}, name), text),
  );
  return {
    root: card(title, null, chart.root, element("ul", "legend readings", ...items)),
    /** @param {number} row */
    show(row) {
      chart.point(row);
      const point = at.findLastIndex((each) => each <= row);
      const rough = at[point] === row ? "" : "≈ ";
      for (const { y, text } of lines) setText(text, rough + figure(y[point]));
    },
  };
}

/** @param {Dataset} dataset @param {number} index @param {Episode} episode @param {AbortSignal} signal */
export function episodeViewer(dataset, index, episode, signal) {
  const last = Math.max(0, episode.rows - 1);
  const pictures = cameras(dataset.id, index, episode.cameras, signal);
  const rewardName = episode.at.length < episode.rows ? "rewards up to the next point" : "reward";
  /** @type {Record<string, Record<string, Numbers>>} */
  const groups = {
    Observations: episode.numbers,
    Actions: episode.actions,
    Rewards: episode.rewards ? { [rewardName]: episode.rewards } : {},
  };
  const cards = Object.entries(groups)
    .filter(([, columns]) => Object.keys(columns).length > 0)
    .map(([title, columns]) => signalsCard(title, columns, episode, signal));
  const slider = element("input", { type: "range", min: 0, max: last, value: 0, "aria-label": "Timeline" });
  const place = element("span", "hint figure place");
  const play = iconButton("play", "Play", togglePlay, "primary round");
  let timer = 0;

  /** @param {number} row */
  function show(row) {
    slider.valueAsNumber = row;
    slider.style.setProperty("--passed", `${(100 * row) / Math.max(1, last)}%`);
    setText(place, `${count(row)} / ${count(last)}`);
    for (const part of [pictures, ...cards]) part.show(row);
  }

  function pause() {
    clearInterval(timer);
    timer = 0;
    relabel(play, "play", "Play");
  }

  /** @param {number} row */
  function seek(row) {
    pause();
    show(clamp(row, 0, last));
  }

  function togglePlay() {
    if (timer) return pause();
    const rate = dataset.fps || USUAL_RATE;
    const from = slider.valueAsNumber === last ? 0 : slider.valueAsNumber;
    const start = performance.now();
    relabel(play, "pause", "Pause");
    show(from);
    timer = setInterval(() => {
      const row = from + Math.round(((performance.now() - start) * rate) / 1000);
      if (row >= last) seek(last);
      else show(row);
    }, 1000 / Math.min(rate, 60));
  }

  const back = () => seek(slider.valueAsNumber - 1);
  const forward = () => seek(slider.valueAsNumber + 1);
  const keys = new Map([
    ["p", togglePlay],
    [",", back],
    [".", forward],
  ]);
  addEventListener("keydown", (event) => spokenFor(event) || keys.get(event.key.toLowerCase())?.(), { signal });
  slider.addEventListener("input", () => seek(slider.valueAsNumber));
  signal.addEventListener("abort", pause);
  show(0);

  const transport = element(
    "div",
    "row tight",
    iconButton("back", "Step back", back, "quiet"),
    play,
    iconButton("forward", "Step forward", forward, "quiet"),
  );
  const deck = element(
    "section",
    { class: "card deck", "aria-label": `Episode ${index}` },
    episode.instruction && element("p", "instruction", episode.instruction),
    element("div", "row playhead", transport, element("div", "timeline plain", slider), place),
  );
  return element("div", "stack", pictures.root, deck, element("div", "signals", ...cards.map(({ root }) => root)));
}
