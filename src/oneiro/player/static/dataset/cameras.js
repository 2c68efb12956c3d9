/** The pictures of an episode, fetched one row at a time. */

import { getFrame, messageOf } from "../api.js";
import { element, setShown, setText } from "../dom.js";
import { picture } from "../picture.js";

/** @param {string} id @param {number} index @param {string[]} names @param {AbortSignal} signal */
export function cameras(id, index, names, signal) {
  const views = names.map((camera) => ({ camera, frame: picture(camera) }));
  const trouble = element("p", { class: "banner", role: "alert", hidden: true });
  const figures = views.map(({ camera, frame }) =>
    element("figure", {}, element("figcaption", {}, camera), frame.root),
  );
  const root = element(
    "div",
    { class: "stage cameras", "data-mode": "real", hidden: names.length === 0 },
    ...figures,
    trouble,
  );
  let wanted = -1;
  let shown = -1;
  let busy = false;

  return {
    root,
    /** Rows asked for while one is on its way are skipped, all but the latest. @param {number} row */
    async show(row) {
      wanted = row;
      if (busy) return;
      busy = true;
      while (shown !== wanted && !signal.aborted) {
        shown = wanted;
        try {
          const blobs = await Promise.all(names.map((camera) => getFrame({ id, index, camera, row: shown })));
          await Promise.all(views.map(({ frame }, place) => frame.show(blobs[place])));
          setShown(trouble, false);
        } catch (error) {
          setText(trouble, messageOf(error));
          setShown(trouble, true);
        }
      }
      busy = false;
    },
  };
}
