/** The charts' colours. Plotly cannot read CSS variables, so these are plain values that suit both themes. */

export const REAL = "#4a80c9";
export const DREAM = "#d9822b";
export const NEUTRAL = "#8a92a6";
export const VIOLET = "#9470d1";

const SERIES = [REAL, DREAM, "#35a085", VIOLET, "#d45d79", "#3ba7c4", "#9aa038", NEUTRAL];

/** @param {number} place */
export const seriesColour = (place) => SERIES[place % SERIES.length];
