"use strict";

const LOST = "No answer from the console, so what is shown may be out of date. Trying again…";

function fillMeters(within, values) {
  for (const element of within.querySelectorAll("[data-meter]")) {
    const value = values[element.dataset.meter];
    if (value !== undefined) element[element.matches("progress") ? "value" : "textContent"] = value;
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

function follow(view) {
  let stream, silence, stamp, isStopping;

  function warn(text) {
    Object.assign(document.getElementById("lost"), { hidden: !text, textContent: text ?? "" });
    view.classList.toggle("stale", Boolean(text));
  }

  function take(state) {
    warn(state.problem);
    if (state.stage) {
      const isShown = state.sitting === view.dataset.sitting && state.stage === view.dataset.stage;
      return isShown ? fillMeters(view, state) : leave();
    }
    const meters = new Map(state.meters);
    for (const door of view.querySelectorAll("[data-door]")) fillMeters(door, meters.get(door.dataset.door) ?? {});
    if (state.stamp && state.stamp !== stamp) {
      stamp = state.stamp;
      redrawOverview().catch(() => (stamp = undefined));
    }
  }

  function leave() {
    pause();
    if (!isStopping) location.reload();
  }

  function retryAfter(milliseconds) {
    clearTimeout(silence);
    silence = setTimeout(async () => {
      warn(LOST);
      connect();
      const response = await fetch("/overview", { method: "HEAD" }).catch(() => {});
      if (response?.status === 401) leave();
    }, milliseconds);
  }

  function pause() {
    clearTimeout(silence);
    stream?.close();
  }

  // A browser has few connections to one host, so a page that is out of sight gives up its own.
  function connect() {
    pause();
    if (document.hidden || isStopping) return;
    stream = new EventSource(view.dataset.live);
    stream.onmessage = (message) => {
      retryAfter(4000); // the console speaks every second
      take(JSON.parse(message.data));
    };
    stream.onerror = () => retryAfter(1000);
    retryAfter(4000);
  }

  // The console stops an enrolment whose page falls silent, and saves none until its page has shown that it will.
  function keepEnrolling(form) {
    function report() {
      if (document.hidden || isStopping) return;
      fetch("/microphone/here", { method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => {});
    }
    // Over a slow connection, a reload for the next stage would otherwise cancel the press on Stop.
    form.addEventListener("submit", () => {
      isStopping = true;
      pause();
    });
    addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
    navigator.wakeLock?.request("screen").catch(() => {}); // nobody touches the screen while they read aloud
    setInterval(report, 1000);
    report();
  }

  if (view.dataset.sitting) keepEnrolling(view.querySelector("form"));
  for (const part of document.querySelectorAll("#overview > *")) drawn.set(part.id, part.outerHTML);
  document.addEventListener("visibilitychange", connect);
  connect();
}

// An enrolment may begin or end while another page is open.
function followBanner(banner) {
  let shown;
  setInterval(async () => {
    if (document.hidden) return;
    const response = await fetch("/microphone/banner").catch(() => {});
    const html = response?.ok ? await response.text().catch(() => shown) : shown;
    if (html !== shown) banner.innerHTML = shown = html;
  }, 2000);
}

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
  input.disabled = input.form.elements.source.value !== "upload";
  input.required = true;
  const size = [...input.files].reduce((sum, file) => sum + file.size, 0);
  input.setCustomValidity(size > input.dataset.largest || input.files.length > input.dataset.most ? input.dataset.tooLarge : "");
}
addEventListener("change", checkUpload);

addEventListener("submit", ({ target, submitter }) => {
  if (!target.dataset.busy || !submitter) return;
  const label = submitter.textContent;
  Object.assign(submitter, { disabled: true, textContent: target.dataset.busy });
  addEventListener("pageshow", () => Object.assign(submitter, { disabled: false, textContent: label }), { once: true });
});

addEventListener("pageshow", checkUpload);
if (!document.querySelector("input[autofocus]")) document.querySelector("[data-focus]")?.focus();
document.querySelectorAll("[data-live]").forEach(follow);
document.querySelectorAll("#under-way").forEach(followBanner);
