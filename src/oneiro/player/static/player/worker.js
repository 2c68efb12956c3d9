/** Holds the WebSocket and draws the stage, on a thread of its own so that no chart can hold up a frame. */

/** @import { Command, DrawnView, ServerMessage, View, WorkerMessage } from "../protocol.js" */
/** @typedef {{type: "open", url: string, canvases: Record<string, OffscreenCanvas>}} Open */
/** @typedef {{name: string, bytes: number, type: string}} Picture */

/** @type {WebSocket | undefined} */
let socket;
/** @type {Record<string, OffscreenCanvas>} */
let canvases = {};
/** Decoding is asynchronous, and messages must be handled in the order they came. */
let queue = Promise.resolve();

/** @param {WorkerMessage} message */
const tell = (message) => postMessage(message);

/** @param {Command} command */
function send(command) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(command));
}

/** A message is the length of its JSON, the JSON, and then the pictures that it lists. @param {ArrayBuffer} buffer */
function unpack(buffer) {
  const length = new DataView(buffer).getUint32(0);
  /** @type {ServerMessage & {pictures?: Picture[]}} */
  const message = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let offset = 4 + length;
  const pictures = (message.pictures ?? []).map(({ name, bytes, type }) => {
    offset += bytes;
    return { name, type, data: new Uint8Array(buffer, offset - bytes, bytes) };
  });
  return { message, pictures };
}

/** @param {Uint8Array<ArrayBuffer>} data @param {string} type */
async function decode(data, type) {
  // A blob lives in the browser's main process until it is collected, but not every browser offers the direct way.
  if (typeof ImageDecoder === "undefined") return createImageBitmap(new Blob([data], { type }));
  const decoder = new ImageDecoder({ data, type, colorSpaceConversion: "none" });
  try {
    return (await decoder.decode()).image;
  } finally {
    decoder.close();
  }
}

/** @param {OffscreenCanvas} canvas @param {ImageBitmap | VideoFrame} image */
function draw(canvas, image) {
  const [width, height] = "width" in image ? [image.width, image.height] : [image.displayWidth, image.displayHeight];
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d", { alpha: false })?.drawImage(image, 0, 0);
  image.close();
  return { width, height };
}

/** @param {View} view @param {ReturnType<typeof unpack>["pictures"]} pictures */
async function present(view, pictures) {
  /** @type {DrawnView} */
  const shown = { ...view, drawn: {}, blobs: {}, drawnAt: 0 };
  try {
    await Promise.all(
      pictures.map(async ({ name, type, data }) => {
        if (name in canvases) shown.drawn[name] = draw(canvases[name], await decode(data, type));
        else shown.blobs[name] = new Blob([data], { type });
      }),
    );
  } finally {
    // Even if a picture is damaged, the history must not lose rows and the server must not be left waiting.
    send({ type: "ack" });
    tell({ ...shown, drawnAt: performance.timeOrigin + performance.now() });
  }
}

/** @param {ArrayBuffer} buffer */
async function receive(buffer) {
  const { message, pictures } = unpack(buffer);
  if (message.type === "view") await present(message, pictures);
  else tell(message);
}

/** @param {() => void | Promise<void>} task */
function enqueue(task) {
  queue = queue.then(task).catch(reportError);
}

addEventListener("message", (/** @type {MessageEvent<Open | Command>} */ { data }) => {
  if (data.type !== "open") return send(data);
  canvases = data.canvases;
  socket = new WebSocket(data.url);
  socket.binaryType = "arraybuffer";
  socket.addEventListener("message", (event) => enqueue(() => receive(event.data)));
  socket.addEventListener("close", () => enqueue(() => tell({ type: "closed" })));
});
