// The on-screen keyboard, for inputs with data-keys. A barcode reader types like a real keyboard.
const french = document.documentElement.lang === "fr";
const lastRow = (layer) => [layer, "'", "-", " ", ".", "/", "done"];
const [upper, middle, lower] = french
  ? ["azertyuiop", "qsdfghjklm", "wxcvbnéèç"]
  : ["qwertyuiop", "asdfghjklñ", "zxcvbnm,?"];
const LAYOUTS = {
  abc: [[...upper, "delete"], [...middle], ["shift", ...lower], lastRow("123 é")],
  "123 é": [
    [..."1234567890", "delete"],
    [..."áàâãéèêëíîï"],
    ["shift", ..."óôõúüç:+_@("],
    ["abc", ")", ...lastRow().slice(2)],
  ],
  numeric: [[..."12345", "delete"], [..."67890", "done"]],
  decimal: [[..."12345", ".", "delete"], [..."67890", "-", "done"]],
};
LAYOUTS.pin = LAYOUTS.numeric;

const keyboard = document.getElementById("keyboard");
const CAPTIONS = { delete: "⌫", shift: "⇧", done: keyboard.dataset.done, " ": keyboard.dataset.space };
let input, layout, shifted;

function draw() {
  const rows = LAYOUTS[layout].map((keys) => {
    const row = document.createElement("div");
    for (const name of keys) {
      const key = Object.assign(document.createElement("button"), { type: "button", tabIndex: -1 });
      key.dataset.key = shifted && name.length === 1 ? name.toUpperCase() : name;
      key.textContent = CAPTIONS[name] ?? key.dataset.key;
      if (name === "delete") key.ariaLabel = keyboard.dataset.delete;
      if (name === "done") key.className = "primary";
      row.append(key);
    }
    return row;
  });
  keyboard.replaceChildren(...rows);
  keyboard.classList.toggle("digits", rows.length < 4);
}

const startsName = () => input.dataset.keys === "name" && /(^|[ -])$/.test(input.value);

function open(target) {
  if (!target.dataset?.keys || (target === input && !keyboard.hidden)) return;
  input = target;
  layout = input.dataset.keys in LAYOUTS ? input.dataset.keys : "abc";
  // A number is short, so typing replaces it.
  if (layout !== "abc" && input.value.length <= 6) input.select();
  shifted = startsName();
  draw();
  keyboard.hidden = false;
  input.scrollIntoView({ block: "nearest" });
}

function type(target, key) {
  const { selectionStart: start, selectionEnd: end } = target;
  if (key === "delete") target.setRangeText("", start === end ? Math.max(0, start - 1) : start, end, "end");
  else if (target.maxLength < 0 || target.value.length < target.maxLength) target.setRangeText(key, start, end, "end");
  target.dispatchEvent(new Event("input", { bubbles: true }));
}

function press(key) {
  if (key === "done") {
    keyboard.hidden = true;
    return input.blur();
  }
  if (key in LAYOUTS) layout = key;
  else if (key !== "shift") type(input, key);
  const wasShifted = shifted;
  shifted = key === "shift" ? !shifted : startsName();
  if (key in LAYOUTS || shifted !== wasShifted) draw();
}

// Keys must not take the focus from the field.
addEventListener("mousedown", (event) => event.target.closest("#keyboard, [data-key]") && event.preventDefault());
// On the click, not on the change of focus: moving the page mid-tap would lose the tap.
addEventListener("click", ({ target }) => {
  const key = target.closest("[data-key]");
  if (key?.form) type(key.form.elements.pin, key.dataset.key);
  else if (key) press(key.dataset.key);
  else if (document.activeElement.dataset.keys) open(document.activeElement);
  else keyboard.hidden = true;
});
// A reader ends with Enter, which must not send a form that is half filled in.
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target.dataset.keys !== "barcode") return;
  event.preventDefault();
  keyboard.hidden = true;
});
addEventListener("keyup", ({ key }) => key === "Tab" && open(document.activeElement));
const first = document.querySelector("[data-keys][autofocus]");
if (first) {
  first.focus();
  first.setSelectionRange(first.value.length, first.value.length);
  open(first);
}
