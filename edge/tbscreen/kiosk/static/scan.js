// The scan page: figures, the map of counted fields, and sounds for eyes that are elsewhere.
import { restate, watch } from "./viewer.js";

const SHOW_RESULT_MS = 1200;
const ACCENT = "#45c4b0";
const TONES = { taken: [1320], lost: [330], stopped: [440, 330], length: [880, 1320], enough: [880, 1109, 1320] };

const byId = (id) => document.getElementById(id);
const finish = byId("finish").querySelector("form");
const sound = new AudioContext();
addEventListener("pointerup", () => sound.resume());

function play(pitches) {
  if (sound.state !== "running") return;
  pitches.forEach((frequency, index) => {
    const start = sound.currentTime + index * 0.13;
    const tone = new OscillatorNode(sound, { frequency });
    const volume = new GainNode(sound);
    volume.gain.setValueAtTime(0.2, start).exponentialRampToValueAtTime(0.001, start + 0.12);
    tone.connect(volume).connect(sound.destination);
    tone.start(start);
    tone.stop(start + 0.12);
  });
}

/** Tint what has been counted, which shows how far to move. */
function shadeCounted(pen, counted) {
  const { width, height } = pen.canvas;
  pen.beginPath();
  for (const [x, y] of counted) pen.rect(x * width, y * height, width, height);
  pen.fillStyle = "#5aa9ff22";
  pen.fill();
  pen.setLineDash([8, 8]);
  pen.strokeStyle = "#86b9ee99";
  pen.stroke();
}

function drawMap(counted, aspect) {
  const map = byId("map");
  Object.assign(map, { width: map.clientWidth, height: map.clientHeight });
  const views = [...counted, [0, 0]];
  const [[left, wide], [top, tall]] = [0, 1].map((axis) => {
    const places = views.map((corner) => corner[axis]);
    return [Math.min(...places), Math.max(...places) - Math.min(...places) + 1];
  });
  const height = Math.min((map.width - 2) / wide / aspect, (map.height - 2) / tall, map.height / 4);
  const width = height * aspect;
  const pen = map.getContext("2d");
  pen.translate((map.width - wide * width) / 2, (map.height - tall * height) / 2);
  const box = ([x, y]) => [(x - left) * width, (y - top) * height, width - 1, height - 1];
  Object.assign(pen, { fillStyle: `${ACCENT}88`, strokeStyle: "#fff", lineWidth: 2 });
  for (const corner of counted) pen.fillRect(...box(corner));
  pen.strokeRect(...box([0, 0]));
}

function showCrops(addresses) {
  const crops = byId("crops");
  const shown = new Map([...crops.children].map((image) => [image.getAttribute("src"), image]));
  if (addresses.every((src) => shown.has(src))) return;
  const made = (src) => Object.assign(new Image(), { src, alt: crops.dataset.alt });
  crops.replaceChildren(...addresses.map((src) => shown.get(src) ?? made(src)));
}

let last = {};

function signal(state) {
  if (state.complete) play(TONES.enough);
  else if (state.may_finish > last.may_finish) play(TONES.length);
  else if (state.lost > last.lost) play(TONES.lost);
  else if (state.mode !== last.mode && ["failed", "warning"].includes(state.hint[0])) play(TONES.stopped);
  else if (state.taken > last.taken) {
    play(TONES.taken);
    byId("scope").classList.add("taken");
  }
}
byId("scope").addEventListener("animationend", () => byId("scope").classList.remove("taken"));

function show(state, pen) {
  for (const id of ["area", "needed", "candidates"]) {
    if (state[id] !== last[id]) byId(id).textContent = state[id];
  }
  byId("share").value = state.share;
  byId("leaning").style.setProperty("--at", `${50 + 50 * state.leaning}%`);
  restate(byId("verdict").firstElementChild, state.verdict);
  showCrops(state.crops ?? []);
  if (pen && state.counted.length) {
    if (state.mode === "hand") shadeCounted(pen, state.counted);
    drawMap(state.counted, pen.canvas.width / pen.canvas.height);
  }
  if (state.may_finish) {
    delete finish.dataset.confirm;
    finish.querySelector("button").classList.add("primary");
  }
  signal(state);
  last = state;
  return !state.complete;
}

await watch(show, () => (last.taken === undefined ? {} : { taken: last.taken }));

setTimeout(() => finish.requestSubmit(), SHOW_RESULT_MS);
