// The live view: draws each frame, and turns a drag or a focus button into a move of the stage.
import { ask } from "./kiosk.js";

const RETRY_MS = 1000;
const IDLE_POLL_MS = 300;
const NUDGE_MS = 60;
const AURAMINE = "#b4ffa6";

const byId = (id) => document.getElementById(id);
const scope = byId("scope");
const canvas = scope.querySelector("canvas");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const address = byId("viewer").dataset.address;

/** Give a badge or notice another state, with that state's shape, and other words. */
export function restate(element, [state, words]) {
  if (element.classList.contains(state) && element.textContent === words) return;
  element.className = `${element.classList[0]} ${state}`;
  const shape = element.querySelector("use");
  shape.setAttribute("href", shape.getAttribute("href").replace(/#.*/, `#${state}`));
  element.querySelector("span").textContent = words;
}

/** Show frames until `each(state, pen)` returns false. `pen` is set when a frame was drawn. */
export async function watch(each = () => true, asked = () => ({})) {
  let after = -1;
  for (;;) {
    const query = new URLSearchParams({ after, ...asked() });
    const state = await ask(`${address}state?${query}`).then((answer) => answer.json(), () => null);
    if (!state) {
      await sleep(RETRY_MS);
      continue;
    }
    after = state.number ?? (state.mode === "ended" ? -1 : after);
    const pen = state.picture ? await draw(state) : null;
    showControls(state);
    if (each(state, pen) === false) return;
    if (state.mode === "ended") await sleep(IDLE_POLL_MS);
  }
}

let bestFocus = 0;

async function draw({ picture, grey, focus, quiet }) {
  const image = Object.assign(new Image(), { src: picture });
  await image.decode();
  if (canvas.width !== image.width || canvas.height !== image.height) {
    Object.assign(canvas, { width: image.width, height: image.height });
  }
  const pen = canvas.getContext("2d", { alpha: false });
  pen.drawImage(image, 0, 0);
  if (grey) {
    pen.save();
    Object.assign(pen, { globalCompositeOperation: "multiply", fillStyle: AURAMINE });
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.restore();
  }
  // A moving picture is smeared whatever its focus. The mark remembers the best of late.
  if (quiet) {
    bestFocus = Math.max(focus, bestFocus - 0.002);
    byId("focus").value = focus;
    byId("best-focus").style.setProperty("--at", `${bestFocus * 100}%`);
  }
  return pen;
}

function showControls({ mode, stage, hint, complete }) {
  const lit = mode === "hand" || mode === "sweep";
  const offered = { pause: lit, resume: !lit && !complete, sweep: stage && mode === "hand" };
  for (const button of document.querySelectorAll("[data-action]")) {
    button.hidden = !offered[button.dataset.action];
  }
  scope.classList.toggle("dark", !lit);
  scope.classList.toggle("movable", Boolean(stage));
  byId("focus-buttons").hidden = !stage;
  restate(byId("hint").firstElementChild, hint);
}

let owed = null;

function nudge(across, down, focus) {
  if (!scope.classList.contains("movable")) return;
  if (!owed) {
    owed = { across: 0, down: 0, focus: 0 };
    setTimeout(() => {
      ask(`${address}nudge`, owed).catch(() => {});
      owed = null;
    }, NUDGE_MS);
  }
  owed.across += across;
  owed.down += down;
  owed.focus += focus;
}

// Once this page is gone, the next slide under the objective may be another patient's.
addEventListener("pagehide", () => {
  const csrf = document.querySelector("meta[name=csrf]").content;
  navigator.sendBeacon(`${address}pause`, new URLSearchParams({ csrf }));
});

let finger;
canvas.addEventListener("pointerdown", (event) => {
  canvas.setPointerCapture(event.pointerId);
  finger = event;
  nudge(0, 0, 0);
});
canvas.addEventListener("pointermove", (event) => {
  if (!canvas.hasPointerCapture(event.pointerId)) return;
  const scale = Math.min(canvas.clientWidth / canvas.width, canvas.clientHeight / canvas.height);
  const [across, down] = [finger.clientX - event.clientX, finger.clientY - event.clientY];
  nudge(across / scale / canvas.width, down / scale / canvas.height, 0);
  finger = event;
});

for (const button of document.querySelectorAll("[data-focus]")) {
  button.addEventListener("click", () => nudge(0, 0, Number(button.dataset.focus)));
}
for (const button of document.querySelectorAll("[data-action]")) {
  button.addEventListener("click", () => {
    byId("messages").replaceChildren();
    ask(address + button.dataset.action, {}).catch(() => {});
  });
}
