"use strict";

const OFFLINE = { state: "offline", title: "Gate offline", detail: "Please use another way in", note: "", code: "" };
let shown = OFFLINE;
let stream;
let silence;

function show(picture) {
  for (const id of ["title", "detail", "note"]) {
    const element = document.getElementById(id);
    if (element.textContent !== picture[id]) element.textContent = picture[id];
  }
  if (picture.code !== shown.code) {
    const code = document.getElementById("code");
    const digits = [...picture.code];
    code.replaceChildren(...digits.map((digit) => Object.assign(document.createElement("span"), { textContent: digit })));
    code.style.setProperty("--digits", digits.length);
  }
  document.getElementById("time").value = picture.share ?? 0;
  document.body.dataset.state = picture.state;
  shown = picture;
}

function reconnectAfter(milliseconds) {
  clearTimeout(silence);
  silence = setTimeout(connect, milliseconds);
}

function connect() {
  show(OFFLINE);
  stream?.close();
  stream = new EventSource("/events");
  stream.onmessage = (message) => {
    show(JSON.parse(message.data));
    reconnectAfter(3000); // the server speaks every second, so silence means that it is gone
  };
  stream.onerror = () => reconnectAfter(500);
  reconnectAfter(3000);
}

function start() {
  if (shown.can_start) fetch("/start", { method: "POST" }).catch(connect);
}

// Not "click", which a long press or a finger that slips never sends.
addEventListener("pointerdown", start);
addEventListener("contextmenu", (event) => event.preventDefault());
addEventListener("keydown", (event) => [" ", "Enter"].includes(event.key) && !event.repeat && start());
connect();
