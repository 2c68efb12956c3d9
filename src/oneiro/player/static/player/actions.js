/** What a person can ask of a session, whether by button or by shortcut. */

/** @import { Hello, Mode, Send } from "../protocol.js" */
/** @import { Moment } from "./screen.js" */
import { clamp } from "../format.js";

export const RATES = [1, 2, 5, 10, 15, 20, 30, 60, 120, 240];
export const LARGEST_SEED = 2 ** 31 - 1;

/** A recording goes its own way, so beside one a person needs a dream to drive. @param {Hello} hello */
export const canDrive = ({ controls, world, modes }) =>
  controls.length > 0 && (world === "simulator" || modes.includes("dream"));

/** @typedef {ReturnType<typeof actionsFor>} Actions */

/** @param {Hello} hello @param {Send} send @param {() => Moment} now @param {HTMLElement} stage */
export function actionsFor(hello, send, now, stage) {
  const state = () => now().view.state;
  const seed = () => now().row?.seed ?? 0;
  let clipSteps = 200;

  const actions = {
    ready: () => now() !== undefined,
    togglePlay: () => send({ type: "play", on: !state().playing }),
    goOn() {
      const { playing, cursor, last } = state();
      if (!playing && cursor === last) send({ type: "play", on: true });
    },
    step: () => send({ type: "step" }),
    /** @param {number} index */
    seek: (index) => send({ type: "seek", index: clamp(index, state().first, state().last) }),
    back: () => actions.seek(state().cursor - 1),
    /** @param {number} rate */
    setRate: (rate) => send({ type: "speed", rate }),
    slower: () => actions.setRate(RATES.findLast((rate) => rate < state().rate) ?? RATES[0]),
    faster: () => actions.setRate(RATES.find((rate) => rate > state().rate) ?? state().rate),
    /** @param {number} wanted */
    start: (wanted) => send({ type: "restart", seed: clamp(Math.round(wanted), 0, LARGEST_SEED) }),
    restart: () => actions.start(seed()),
    newSeed: () => actions.start(Math.floor(Math.random() * 100_000)),
    /** @param {boolean} on */
    setGreedy: (on) => send({ type: "greedy", on }),
    toggleGreedy: () => actions.setGreedy(!state().greedy),
    /** @param {Mode} mode */
    setMode(mode) {
      const forksAgain = mode !== "real" && state().cursor < state().last;
      if (mode !== state().mode || forksAgain) send({ type: "mode", mode });
    },
    nextMode: () => actions.setMode(hello.modes[(hello.modes.indexOf(state().mode) + 1) % hello.modes.length]),
    toggleDriver() {
      const human = !state().human || !hello.has_agent || state().cursor < state().last;
      send({ type: "drive", human });
      // On a slider or a menu, the arrow keys would move that instead of driving.
      if (human) stage.focus({ preventScroll: true });
    },
    toggleRecording() {
      const on = !state().recording;
      send({ type: "record", on });
      if (on) stage.focus({ preventScroll: true });
    },
    clipSteps: () => clipSteps,
    /** @param {number} steps */
    setClipSteps(steps) {
      clipSteps = steps;
    },
    save: () => send({ type: "save", steps: clipSteps }),
  };
  return actions;
}
