// A subscriber for Node.js:  npm install && node subscriber.mjs [ENDPOINT]
import { homedir } from "node:os";
import { Subscriber } from "zeromq";

const runtime = process.env.XDG_RUNTIME_DIR || `${homedir()}/.local/state`;
const socket = new Subscriber();
socket.connect(process.argv[2] ?? `ipc://${runtime}/voicegate/events`);
socket.subscribe("decision");

for await (const [, body] of socket) {
  const event = JSON.parse(body);
  // ZeroMQ hands a paused subscriber its old messages, so an accept counts only until it expires.
  if (!(Date.now() / 1000 < event.expires)) console.log("ignored: expired");
  else if (event.decision !== "accept") console.log("rejected:", event.reason);
  else if (event.live === true) console.log("unlock for", event.speaker);
  else console.log("recognised", event.speaker, "but this could be a recording: stay locked");
}
