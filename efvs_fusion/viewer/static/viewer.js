"use strict";
// The page shows the cross by its own timer, so that no process on the aircraft has to be alive for it.

const IMAGE_TIMEOUT_MS = 400;
const CONNECTION_TIMEOUT_MS = 3000; // The server sends the status twice a second.
const RECONNECT_DELAY_MS = 500;
const LEVEL_CLASSES = ["success", "warning", "error"];
const DISCONNECTED_STATUS = { sensors: [], faults: [{ level: 2, text: "No connection to the viewer node" }], settings: {} };

const display = getElement("display");
let socket;
let imageTimer;
let connectionTimer;
let features = [];
let thumbnailUrls = {};
let itemsByContent = new Map();

async function showImage(blob) {
  const receivedAt = performance.now();
  const bitmap = await createImageBitmap(blob);
  if (display.width !== bitmap.width || display.height !== bitmap.height) {
    display.width = bitmap.width;
    display.height = bitmap.height;
  }
  display.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
  getElement("cross").hidden = true;
  clearTimeout(imageTimer);
  imageTimer = setTimeout(showCross, receivedAt + IMAGE_TIMEOUT_MS - performance.now());
}

function showCross() {
  getElement("cross").hidden = false;
}

function renderSwitches(choicesByName) {
  const sections = Object.entries(choicesByName).flatMap(([name, values]) => {
    const buttons = values.map((value) => {
      const button = createHtml("button", { name, value, disabled: "" }, value.replace("_", " "));
      button.onclick = () => socket.send(`${name}=${value}`);
      return button;
    });
    return [createHtml("h2", {}, name), createHtml("div", { class: "switch" }, ...buttons)];
  });
  getElement("switches").replaceChildren(...sections);
}

function renderStatus({ sensors, faults, settings }) {
  const createText = (tag, { level, text }) => createHtml(tag, { class: LEVEL_CLASSES[level] ?? "note" }, text);
  getElement("sensors").replaceChildren(
    ...sensors.flatMap((sensor) => [createHtml("span", {}, sensor.name), createText("span", sensor)]),
  );
  getElement("faults").replaceChildren(...faults.map((fault) => createText("p", fault)));
  for (const button of document.querySelectorAll("button")) {
    button.disabled = !(button.name in settings);
    button.setAttribute("aria-pressed", settings[button.name] === button.value);
  }
}

function formatTimeOfDay(seconds) {
  return new Date(1000 * seconds).toISOString().slice(11, 19);
}

// The newest object is first. An unchanged item stays in the page, so that its position can be selected.
function renderObjects() {
  const newestFirst = [...features].sort((a, b) => b.properties.first_stamp - a.properties.first_stamp || b.id - a.id);
  itemsByContent = new Map(
    newestFirst.map((feature) => {
      const content = JSON.stringify(feature) + thumbnailUrls[feature.id];
      const times = [feature.properties.first_stamp, feature.properties.last_stamp].map(formatTimeOfDay).join(" to ");
      return [content, itemsByContent.get(content) ?? createObjectItem(feature, thumbnailUrls[feature.id], times)];
    }),
  );
  const list = getElement("objects");
  const items = [...itemsByContent.values()];
  for (const child of [...list.children]) if (!items.includes(child)) child.remove();
  items.forEach((item, index) => item === list.children[index] || list.insertBefore(item, list.children[index] ?? null));
}

function applyState({ choices, status, objects, thumbnails }) {
  if (choices) renderSwitches(choices);
  if (status) renderStatus(status);
  if (objects) features = objects.features;
  if (thumbnails) thumbnailUrls = thumbnails;
  if (objects || thumbnails) renderObjects();
}

// A radio link that drops does not close the socket.
function restartConnectionTimer() {
  clearTimeout(connectionTimer);
  connectionTimer = setTimeout(handleDisconnect, CONNECTION_TIMEOUT_MS);
}

function handleDisconnect() {
  socket.onmessage = socket.onclose = null;
  socket.close();
  renderStatus(DISCONNECTED_STATUS);
  clearTimeout(connectionTimer);
  connectionTimer = setTimeout(openSocket, RECONNECT_DELAY_MS);
}

function openSocket() {
  let previousMessage = Promise.resolve(); // Decoding is asynchronous, and images must stay in order.
  socket = new WebSocket(`ws://${location.host}/socket`);
  socket.onclose = handleDisconnect;
  socket.onmessage = ({ data, target }) => {
    restartConnectionTimer();
    previousMessage = previousMessage
      .then(() => (data instanceof Blob ? showImage(data) : applyState(JSON.parse(data))))
      .catch(console.error)
      .then(() => target.send("ack"));
  };
  restartConnectionTimer();
}

// A tablet suspends a hidden page's timers, so its last image must not be there when it wakes.
document.addEventListener("visibilitychange", showCross);
openSocket();
