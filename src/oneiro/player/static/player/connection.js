/** The page's end of a connection to a session. */

/** @import { Send, WorkerMessage } from "../protocol.js" */
import { address } from "../api.js";

/**
 * Open a session that lasts until `signal` aborts. The canvases belong to the worker from here on.
 * @param {{id: string, checkpoint: string}} query
 * @param {Record<string, HTMLCanvasElement>} canvases
 * @param {(message: WorkerMessage) => void} receive
 * @param {AbortSignal} signal
 * @returns {Send}
 */
export function connect(query, canvases, receive, signal) {
  const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  const offscreen = Object.fromEntries(
    Object.entries(canvases).map(([name, canvas]) => [name, canvas.transferControlToOffscreen()]),
  );
  const url = address("ws", query).replace(/^http/, "ws");
  worker.postMessage({ type: "open", url, canvases: offscreen }, Object.values(offscreen));
  worker.addEventListener("message", ({ data }) => receive(data), { signal });
  worker.addEventListener("error", () => receive({ type: "closed" }), { signal });
  signal.addEventListener("abort", () => worker.terminate());
  return (command) => worker.postMessage(command);
}
