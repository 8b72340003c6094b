// The review gallery. Each tap is stored at once; leaving the page sends every mark again.
import { ask, showFailure } from "./kiosk.js";

const form = document.getElementById("form");
const candidates = [...form.querySelectorAll(".candidate")];
const restButtons = document.querySelectorAll(".rest");
const [count, closer, dialog] = ["count", "closer", "surroundings"].map((id) => document.getElementById(id));
let saving = Promise.resolve();

function showButtons() {
  const allMarked = candidates.every(({ dataset }) => dataset.mark);
  restButtons.forEach((button) => (button.hidden = allMarked));
  document.getElementById("next").hidden = !allMarked;
  document.getElementById("finish").hidden = !count.querySelector("[data-sufficient]");
}

function mark(candidate, verdict) {
  const field = candidate.querySelector("input");
  candidate.dataset.mark = field.value = verdict;
  showButtons();
  document.body.classList.add("saving");
  // One at a time, so that the last tap is also the last to be stored.
  const mine = (saving = saving
    .then(async () => {
      count.innerHTML = await (await ask(form.dataset.verdict, { [field.name]: verdict })).text();
      showButtons();
    })
    .catch(() => setTimeout(() => location.reload(), 2500))
    .finally(() => mine === saving && document.body.classList.remove("saving")));
}

function lookCloser(candidate) {
  const picture = dialog.querySelector("img");
  const crop = candidate.querySelector("img").src;
  // Whole fields are cleared away when the card fills; the crop is always there.
  picture.onerror = () => picture.src !== crop && (picture.src = crop);
  picture.src = candidate.dataset.surroundings;
  dialog.returnValue = "";
  dialog.onclose = () => {
    picture.removeAttribute("src");
    if (dialog.returnValue) mark(candidate, dialog.returnValue);
  };
  dialog.showModal();
}

for (const candidate of candidates) {
  candidate.addEventListener("click", () => {
    if (closer.ariaPressed === "true") lookCloser(candidate);
    else mark(candidate, candidate.dataset.mark === "bacillus" ? "not" : "bacillus");
  });
}
closer.addEventListener("click", () => (closer.ariaPressed = String(closer.ariaPressed !== "true")));
showButtons();

// "The rest" may only ever mean pictures that are on the screen.
Promise.all(candidates.map((candidate) => candidate.querySelector("img").decode())).then(
  () => restButtons.forEach((button) => (button.disabled = false)),
  () => showFailure(),
);
