/** A canvas for pictures that arrive encoded. */

import { element } from "./dom.js";

/** Whether to enlarge a picture as blocks, and not smoothly. @param {{width: number, height: number}} size */
export const isSmall = ({ width, height }) => Math.max(width, height) <= 256;

/** @param {string} label */
export function picture(label) {
  const root = element("canvas", { class: "picture", role: "img", "aria-label": label, width: 1, height: 1 });
  let asked = 0;
  let drawn = 0;
  return {
    root,
    /** @param {Blob} blob */
    async show(blob) {
      asked += 1;
      const turn = asked;
      const bitmap = await createImageBitmap(blob);
      const { width, height } = bitmap;
      if (turn > drawn) {
        drawn = turn;
        if (root.width !== width || root.height !== height) Object.assign(root, { width, height });
        root.style.setProperty("--ratio", String(width / height));
        root.classList.toggle("pixelated", isSmall(bitmap));
        root.getContext("2d")?.drawImage(bitmap, 0, 0);
      }
      bitmap.close();
    },
  };
}
