// What every screen does: lock when idle, ask before a grave step, and ignore a second tap.
import "./keyboard.js";

const LOCK_CHECK_MS = 5000;
// The second half of a double tap must not land on the next screen's button.
const SETTLE_MS = 400;

/** Fetch from the kiosk: a POST if `values` is given. Shows any failure, and then throws. */
export async function ask(url, values) {
  const post = values && {
    method: "POST",
    body: new URLSearchParams(values),
    headers: { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content },
  };
  const response = await fetch(url, post).catch(() => null);
  if (response?.ok) return response;
  if (response?.status === 401) location.replace("/sign-in");
  else showFailure((await response?.json().catch(() => null))?.error);
  throw new Error(`${url} failed`);
}

export function showFailure(message) {
  const notice = document.getElementById("failure").content.cloneNode(true);
  if (message) notice.querySelector("span").textContent = message;
  document.getElementById("messages").replaceChildren(notice);
}

function watchForLock() {
  let touched = false;
  for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (touched = true));
  setInterval(() => {
    const wasTouched = touched;
    touched = false;
    // While the station does not answer, nothing else would take the patient off the screen.
    const blank = (lost) => document.body.classList.toggle("lost", lost);
    ask("/awake", wasTouched ? {} : undefined).then(() => blank(false), () => blank(true));
  }, LOCK_CHECK_MS);
}

function keepFresh(element) {
  let shown;
  setInterval(async () => {
    const html = await (await ask(element.dataset.poll)).text();
    if (html !== shown) element.innerHTML = shown = html;
  }, 2000);
}

// A barcode reader types the code and presses Enter, on a screen that has no field for it.
function listenForBarcode({ dataset }) {
  let code = "";
  addEventListener("keydown", ({ key }) => {
    if (key === "Enter" && code) location.assign(`${dataset.barcode}&q=${encodeURIComponent(code)}`);
    else if (key.length === 1) code += key;
  });
}

function searchWhileTyping(input) {
  let newest;
  input.addEventListener("input", async () => {
    const asked = (newest = ask(`${input.dataset.search}&q=${encodeURIComponent(input.value)}`));
    const html = await (await asked).text();
    if (asked === newest) document.getElementById("matches").innerHTML = html;
  });
}

// "#scan" or "#print" after a form was saved: go on to that step, but not again on coming back.
function takeNextStep() {
  const step = location.hash;
  if (!step) return;
  history.replaceState(null, "", location.pathname + location.search);
  if (step === "#scan") document.querySelector("#scan form")?.requestSubmit();
  if (step === "#print") print();
}

addEventListener("click", ({ target }) => target.closest("[data-print]") && print());
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.dataset.confirm) {
    event.preventDefault();
    const dialog = document.getElementById("confirm");
    dialog.querySelector("p").textContent = form.dataset.confirm;
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (!dialog.returnValue) return;
      delete form.dataset.confirm;
      form.requestSubmit(event.submitter);
    };
    dialog.showModal();
  } else if (!event.defaultPrevented) {
    document.body.ariaBusy = "true";
  }
});
addEventListener("pageshow", () => (document.body.ariaBusy = "false"));
addEventListener("contextmenu", (event) => event.preventDefault());

if ("signedIn" in document.body.dataset) watchForLock();
document.querySelectorAll("[data-poll]").forEach(keepFresh);
document.querySelectorAll("[data-barcode]").forEach(listenForBarcode);
document.querySelectorAll("[data-search]").forEach(searchWhileTyping);
addEventListener("load", takeNextStep);
setTimeout(() => document.body.classList.add("settled"), SETTLE_MS);
