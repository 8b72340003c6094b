// Measuring the pixel size on the live view.
import { ask } from "./kiosk.js";
import { address, restate, watch } from "./viewer.js";

const fields = document.getElementById("form").elements;
const measured = document.getElementById("measured");

fields.measure.addEventListener("click", async () => {
  measured.hidden = true;
  document.getElementById("messages").replaceChildren();
  const answer = await ask(`${address}measure`, { division: fields.division.value }).catch(() => null);
  if (!answer) return;
  const { said, um_per_px: size } = await answer.json();
  restate(measured.firstElementChild, ["ok", said]);
  measured.hidden = false;
  if (size) fields.um_per_px.value = size;
});

watch();
