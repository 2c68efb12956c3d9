/** Line icons on a grid of 20. */

import { shape } from "./dom.js";

const PATHS = {
  play: "M6.5 4.2v11.6L16 10z",
  pause: "M5.5 4.5h2.5v11H5.5zM12 4.5h2.5v11H12z",
  forward: "M5 5v10l7.5-5zM15.5 5v10",
  back: "M15 5v10l-7.5-5zM4.5 5v10",
  restart: "M4.2 8a6.2 6.2 0 1 1 0 4M3.7 3.8v4.4h4.4",
  dice: "M6 3.5h8a2.5 2.5 0 0 1 2.5 2.5v8a2.5 2.5 0 0 1-2.5 2.5H6A2.5 2.5 0 0 1 3.5 14V6A2.5 2.5 0 0 1 6 3.5zM7 7h.1M10 10h.1M13 13h.1M13 7h.1M7 13h.1",
  gamepad:
    "M6 5.5h8a4 4 0 0 1 4 4v3a2.3 2.3 0 0 1-4.2 1.3L13 12.5H7l-.8 1.3A2.3 2.3 0 0 1 2 12.5v-3a4 4 0 0 1 4-4zM5 9h3M6.5 7.5v3M13.5 9h.1",
  save: "M10 3.5v9M6.5 9l3.5 3.5L13.5 9M4 13.5v3h12v-3",
  record: "M10 3.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13zM10 8a2 2 0 1 0 0 4a2 2 0 0 0 0-4z",
  keyboard: "M2.5 5.5h15v9h-15zM5.5 8.5h.1M8.5 8.5h.1M11.5 8.5h.1M14.5 8.5h.1M7 11.7h6",
  sun: "M10 6.8a3.2 3.2 0 1 0 0 6.4a3.2 3.2 0 0 0 0-6.4zM10 2v1.7M10 16.3V18M2 10h1.7M16.3 10H18M4.3 4.3l1.2 1.2M14.5 14.5l1.2 1.2M4.3 15.7l1.2-1.2M14.5 5.5l1.2-1.2",
  moon: "M8.5 3.3a7 7 0 1 0 8.2 8.2a6 6 0 0 1-8.2-8.2z",
  both: "M7.5 5a5 5 0 1 0 0 10a5 5 0 0 0 0-10zM12.5 5a5 5 0 1 0 0 10a5 5 0 0 0 0-10z",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11zM13 13l3.7 3.7",
  tick: "M4.5 10.5l3.5 3.5l7.5-8",
  cross: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  layers: "M10 3l7.5 3.8L10 10.6L2.5 6.8zM2.5 10.2L10 14l7.5-3.8M2.5 13.5L10 17.3l7.5-3.8",
  warning: "M10 3l7.5 13.5h-15zM10 8.5v3.2M10 14.1v.1",
  left: "M12 5l-5 5l5 5",
  right: "M8 5l5 5l-5 5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  shape(
    "svg",
    { class: `icon ${name}-icon`, viewBox: "0 0 20 20", "aria-hidden": "true" },
    shape("path", { d: PATHS[name] }),
  );
