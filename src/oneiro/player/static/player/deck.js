/** The timeline, and the controls for time, mode, seed and sampling. */

/** @import { IconName } from "../icons.js" */
/** @import { Hello, Mode } from "../protocol.js" */
/** @import { Actions } from "./actions.js" */
/** @import { Part } from "./screen.js" */
import { element } from "../dom.js";
import { field, iconButton, relabel, segmented, setOptions } from "../widgets.js";
import { LARGEST_SEED, RATES } from "./actions.js";
import { timeline } from "./timeline.js";

/** @type {[Mode, string, IconName][]} */
const MODES = [
  ["real", "Real", "sun"],
  ["dream", "Dream", "moon"],
  ["both", "Both", "both"],
];

/** @param {Hello} hello @param {Actions} actions @returns {Part} */
export function deck(hello, actions) {
  const track = timeline(actions.seek);
  const play = iconButton("play", "Play", actions.togglePlay, "primary round");
  const modes = segmented(
    "World",
    MODES.filter(([mode]) => hello.modes.includes(mode)),
    actions.setMode,
  );
  modes.root.classList.add("modes");
  const sampling = segmented(
    "Choice of action",
    [
      ["sampled", "Sampled"],
      ["greedy", "Greedy"],
    ],
    (value) => actions.setGreedy(value === "greedy"),
  );
  const rate = element("select");
  rate.addEventListener("change", () => actions.setRate(Number(rate.value)));
  const seed = element("input", { type: "number", min: 0, max: LARGEST_SEED, step: 1, class: "seed" });
  seed.addEventListener("change", () => {
    if (Number.isFinite(seed.valueAsNumber)) actions.start(seed.valueAsNumber);
  });

  const transport = element(
    "div",
    "row tight",
    iconButton("back", "Step back", actions.back, "quiet"),
    play,
    iconButton("forward", "Step forward", actions.step, "quiet"),
  );
  const episode = element(
    "div",
    "row tight",
    field("Seed", seed),
    iconButton("restart", "Restart this episode", actions.restart, "quiet"),
    iconButton("dice", "Start from a random seed", actions.newSeed, "quiet"),
  );
  const settings = element("div", "row", field("Speed", rate), episode, hello.has_agent && sampling.root);
  const root = element(
    "section",
    { class: "card deck", "aria-label": "Playback" },
    element("div", "row playhead", transport, track.root),
    element("div", "row spread", hello.modes.length > 1 && modes.root, settings),
  );
  /** @type {number | undefined} */
  let shownRate;

  return {
    root,
    update(moment) {
      const { state } = moment.view;
      track.update(moment);
      relabel(play, state.playing ? "pause" : "play", state.playing ? "Pause" : "Play");
      modes.set(state.mode);
      sampling.set(state.greedy ? "greedy" : "sampled");
      if (state.rate !== shownRate) {
        shownRate = state.rate;
        const rates = [...new Set([...RATES, hello.rate, state.rate])].sort((a, b) => a - b);
        setOptions(
          rate,
          rates.map((each) => [each, `${Math.round(each)}/s`]),
          state.rate,
        );
      }
      const wanted = String(moment.row?.seed ?? "");
      if (document.activeElement !== seed && seed.value !== wanted) seed.value = wanted;
    },
  };
}
