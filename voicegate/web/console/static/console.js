// This script adds live meters and a few conveniences to the console's pages. Every form also works without it.
"use strict";

const LOST = "No answer from the console, so what is shown may be out of date. Trying again…";
// The console sends something every second, so a silence this long means that the connection is lost.
const SILENCE_MS = 4000;

// Each element with a data-meter attribute is given the value of that name.
function fillMeters(within, values) {
  for (const element of within.querySelectorAll("[data-meter]")) {
    const value = values[element.dataset.meter];
    const property = element.matches("progress") ? "value" : "textContent";
    // Text that is set again would be read out again by a screen reader.
    if (value !== undefined && element[property] !== value) element[property] = value;
  }
}

// Only the parts that changed are replaced, so that the focus and a press under way survive.
const drawn = new Map();
async function redrawOverview() {
  const response = await fetch("/overview");
  if (!response.ok) throw new Error(response.statusText);
  const focused = document.activeElement.id;
  for (const part of [...new DOMParser().parseFromString(await response.text(), "text/html").body.children]) {
    if (drawn.get(part.id) === part.outerHTML) continue;
    drawn.set(part.id, part.outerHTML);
    document.getElementById(part.id).replaceWith(part);
  }
  document.getElementById(focused)?.focus({ preventScroll: true });
}

// This keeps the first page, or an enrolment's page, up to date from the event stream that its data-live names.
function followLiveState(view) {
  let stream, retryTimer, version, isStopping;

  function warn(text) {
    Object.assign(document.getElementById("lost"), { hidden: !text, textContent: text ?? "" });
    view.classList.toggle("stale", Boolean(text));
  }

  function update(state) {
    warn(state.problem);
    if (state.stage) {
      const isShown = state.enrolment === view.dataset.enrolment && state.stage === view.dataset.stage;
      return isShown ? fillMeters(view, state) : reloadPage();
    }
    const meters = new Map(state.meters);
    for (const door of view.querySelectorAll("[data-door]")) fillMeters(door, meters.get(door.dataset.door) ?? {});
    if (state.version && state.version !== version) {
      version = state.version;
      redrawOverview().catch(() => (version = undefined));
    }
  }

  function reloadPage() {
    disconnect();
    if (!isStopping) location.reload();
  }

  function retryAfter(milliseconds) {
    clearTimeout(retryTimer);
    retryTimer = setTimeout(async () => {
      warn(LOST);
      connect();
      // An EventSource does not say why it failed, so a plain request finds out whether the session has ended.
      const response = await fetch("/overview", { method: "HEAD" }).catch(() => {});
      if (response?.status === 401) reloadPage();
    }, milliseconds);
  }

  function disconnect() {
    clearTimeout(retryTimer);
    stream?.close();
  }

  // A browser has few connections to one host, so a page that is out of sight gives up its own.
  function connect() {
    disconnect();
    if (document.hidden || isStopping) return;
    stream = new EventSource(view.dataset.live);
    stream.onmessage = (message) => {
      retryAfter(SILENCE_MS);
      update(JSON.parse(message.data));
    };
    stream.onerror = () => retryAfter(1000);
    retryAfter(SILENCE_MS);
  }

  // The console stops an enrolment whose page falls silent, and saves none until its page shows "saving".
  function sendHeartbeats(form) {
    function heartbeat() {
      if (document.hidden || isStopping) return;
      fetch("/microphone/here", { method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => {});
    }
    // Reloading ends once Stop is pressed, because on a slow connection a reload could cancel that request.
    form.addEventListener("submit", () => {
      isStopping = true;
      disconnect();
    });
    addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
    // The screen is kept on, because nobody touches it while they read aloud, and a hidden page sends no heartbeat.
    navigator.wakeLock?.request("screen").catch(() => {});
    setInterval(heartbeat, 1000);
    heartbeat();
  }

  if (view.dataset.enrolment) sendHeartbeats(view.querySelector("form"));
  for (const part of document.querySelectorAll("#overview > *")) drawn.set(part.id, part.outerHTML);
  document.addEventListener("visibilitychange", connect);
  connect();
}

// The banner is polled, because an enrolment may begin or end while another page is open.
function followBanner(banner) {
  let shown;
  setInterval(async () => {
    if (document.hidden) return;
    const response = await fetch("/microphone/banner").catch(() => {});
    const html = response?.ok ? await response.text().catch(() => shown) : shown;
    if (html !== shown) banner.innerHTML = shown = html;
  }, 2000);
}

// These buttons add and delete spans of weekly hours in the rules form.
let addedSpans = 0;
addEventListener("click", ({ target }) => {
  if (target.matches("[data-add-span]")) {
    const template = target.parentElement.querySelector("template");
    const span = template.content.firstElementChild.cloneNode(true);
    const row = `n${addedSpans++}`;
    for (const input of span.querySelectorAll("input")) input.name = input.name.replace("#", row);
    span.querySelector("[name=span]").value = row;
    template.before(span);
    span.querySelector("[type=checkbox]").focus();
  } else if (target.matches("[data-drop-span]")) {
    target.closest("fieldset").querySelector("[data-add-span]").focus();
    target.closest(".span").remove();
  }
});

// An upload that is too large is refused before it is sent, and none is sent when the microphone is chosen.
function checkUpload() {
  const input = document.querySelector("[data-largest]");
  if (!input) return;
  const pickers = [...input.form.querySelectorAll("[type=file]")];
  const files = pickers.flatMap((picker) => [...picker.files]);
  for (const picker of pickers) picker.disabled = input.form.elements.source.value !== "upload";
  input.required = files.length === 0;
  const size = files.reduce((sum, file) => sum + file.size, 0);
  input.setCustomValidity(size > input.dataset.largest || files.length > input.dataset.most ? input.dataset.tooLarge : "");
}
addEventListener("change", checkUpload);

// A browser empties a file picker when the page is replaced. So after an error this stays, and only shows the message.
async function sendKeepingFiles(form) {
  const response = await fetch(form.action, { method: "POST", body: new FormData(form), headers: { "X-Sent-By-Script": "1" } });
  if (response.ok) return location.assign(response.headers.get("Location") ?? response.url);
  throw new DOMParser().parseFromString(await response.text(), "text/html").getElementById("error");
}

function showError(form, error) {
  const shown = error instanceof HTMLElement ? error : Object.assign(document.createElement("p"), {
    id: "error", className: "notice bad", role: "alert", tabIndex: -1,
    textContent: "No answer from the console. The members page shows whether they were enrolled.",
  });
  document.getElementById("error")?.remove();
  form.before(shown);
  shown.focus();
}

// A slow form shows its data-busy text and cannot be sent twice. An error or the Back button restores it.
addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.busy || !submitter) return;
  const label = submitter.textContent;
  const restore = () => Object.assign(submitter, { disabled: false, textContent: label });
  Object.assign(submitter, { disabled: true, textContent: form.dataset.busy });
  addEventListener("pageshow", restore, { once: true });
  if (!("keepsFiles" in form.dataset)) return;
  event.preventDefault();
  sendKeepingFiles(form).catch((error) => {
    restore();
    showError(form, error);
  });
});

addEventListener("pageshow", checkUpload);
if (!document.querySelector("input[autofocus]")) document.querySelector("[data-focus]")?.focus();
document.querySelectorAll("[data-live]").forEach(followLiveState);
document.querySelectorAll("#under-way").forEach(followBanner);
