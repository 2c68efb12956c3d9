/** The player's page: opens a session, and says so while it loads or if it ends. */

/** @import { Saved, WorkerMessage } from "../protocol.js" */
import { address } from "../api.js";
import { loadPlotly } from "../chart.js";
import { element, fill } from "../dom.js";
import { plural } from "../format.js";
import { toast } from "../toasts.js";
import { button, failure, linkToRuns, loading } from "../widgets.js";
import { connect } from "./connection.js";
import { playerScreen } from "./screen.js";

/** @param {string} id @param {Saved} saved */
function offerDownloads(id, { video, data, steps }) {
  /** @param {string | null} name */
  const link = (name) =>
    name && element("a", { class: "button small", href: address("api/clip", { id, name }), download: name }, name);
  toast(`Saved ${plural(steps, "step")}`, { links: [link(video), link(data)] });
}

/** @param {string} id @param {string} checkpoint @param {AbortSignal} leaving */
export function playerPage(id, checkpoint, leaving) {
  const root = element("div");

  function open() {
    const session = new AbortController();
    const signal = AbortSignal.any([leaving, session.signal]);
    const canvases = { real: element("canvas"), dream: element("canvas"), difference: element("canvas") };
    /** @type {ReturnType<typeof playerScreen> | undefined} */
    let screen;

    /** @param {string} reason */
    function end(reason) {
      session.abort();
      fill(root, failure(reason, button("restart", "Reconnect", open, "primary"), linkToRuns()));
    }

    /** @param {WorkerMessage} message */
    function receive(message) {
      if (message.type === "hello") screen = playerScreen(id, message, canvases, send, signal);
      else if (message.type === "view" && screen) {
        screen.take(message);
        if (root.firstChild !== screen.root) fill(root, screen.root);
      } else if (message.type === "saved") offerDownloads(id, message);
      else if (message.type === "notice") toast(message.text);
      else if (message.type === "error" && !message.fatal) toast(message.text, { bad: true });
      else if (message.type === "error") end(message.text);
      else if (message.type === "closed") end("The connection has closed\nIs `oneiro play` still running?");
    }

    const send = connect({ id, checkpoint }, canvases, receive, signal);
    fill(root, loading("Waking the agent\nLoading its checkpoint and starting its world. This takes a few seconds."));
    loadPlotly();
  }

  open();
  return root;
}
