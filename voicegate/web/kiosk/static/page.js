// This script draws what the server sends (ScreenContent in screen.py), and asks for an attempt on a touch.
"use strict";

const { offlineTitle, offlineDetail } = document.body.dataset;
const OFFLINE = { state: "offline", title: offlineTitle, detail: offlineDetail, note: "", code: "" };
// The server sends something every second, so a silence this long means that it is gone.
const SILENCE_MS = 3000;
let shown = OFFLINE;
let stream;
let reconnectTimer;

function shrinkUntil(element, fits) {
  for (let scale = 1; scale > 0.3; scale -= 0.1) {
    element.style.setProperty("--scale", scale);
    if (fits()) break;
  }
}

// A long word or name is set smaller until all of it is on the screen.
function fitText() {
  const title = document.getElementById("title");
  shrinkUntil(title, () => title.scrollWidth <= title.clientWidth);
  shrinkUntil(document.getElementById("detail"), () => document.querySelector("main").offsetHeight <= innerHeight);
}

function show(content) {
  document.body.dataset.state = content.state;
  for (const id of ["title", "detail", "note"]) {
    const element = document.getElementById(id);
    // Unchanged text is left alone, so that a screen reader does not announce it again.
    if (element.textContent !== content[id]) element.textContent = content[id];
  }
  fitText();
  if (content.code !== shown.code) {
    const code = document.getElementById("code");
    const digits = [...content.code];
    code.replaceChildren(...digits.map((digit) => Object.assign(document.createElement("span"), { textContent: digit })));
    code.style.setProperty("--digits", digits.length);
  }
  document.getElementById("time").value = content.time_left_share ?? 0;
  shown = content;
}

function reconnectAfter(milliseconds) {
  clearTimeout(reconnectTimer);
  reconnectTimer = setTimeout(reconnect, milliseconds);
}

function reconnect() {
  show(OFFLINE);
  connect();
}

// The page stays blank until the first message, so that a reload does not say that the gate is offline.
function connect() {
  stream?.close();
  stream = new EventSource("/events");
  stream.onmessage = (message) => {
    show(JSON.parse(message.data));
    reconnectAfter(SILENCE_MS);
  };
  stream.onerror = () => reconnectAfter(500);
  reconnectAfter(SILENCE_MS);
}

function start() {
  if (shown.can_start) fetch("/start", { method: "POST" }).catch(reconnect);
}

// This listens for "pointerdown", because a long press or a finger that slips sends no "click".
addEventListener("pointerdown", start);
addEventListener("resize", fitText);
addEventListener("contextmenu", (event) => event.preventDefault());
addEventListener("keydown", (event) => [" ", "Enter"].includes(event.key) && !event.repeat && start());
connect();
