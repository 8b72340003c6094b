// Sends a form's file in pieces, each small enough for the server and for a poor link.
const TRIES = 4;

async function sendPiece(form, start, piece) {
  const address = `${form.dataset.pieces}?transfer=${form.elements.transfer.value}&start=${start}`;
  const headers = { "X-CSRF-Token": form.elements.csrf.value };
  for (let attempt = 0; attempt < TRIES; attempt++) {
    const reply = await fetch(address, { method: "POST", headers, body: piece }).catch(() => null);
    if (reply?.status === 204) return;
    await new Promise((resume) => setTimeout(resume, 500 * 2 ** attempt));
  }
  throw new Error("The file could not be sent. Check the link, reload this page and try again.");
}

async function send(form, status) {
  const [file] = form.querySelector("[type=file]").files;
  const pieceBytes = Number(form.dataset.pieceBytes);
  if (file.size > Number(form.dataset.mostBytes)) {
    throw new Error("The file is too large. Check that it is the right one.");
  }
  form.elements.transfer.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  form.elements.size.value = file.size;
  form.elements.file_name.value = file.name;
  for (let start = 0; start < file.size; start += pieceBytes) {
    status.value = `Sending: ${Math.floor((100 * start) / file.size)}%`;
    await sendPiece(form, start, await file.slice(start, start + pieceBytes).arrayBuffer());
  }
  status.value = "Checking the file…";
  form.submit();
}

for (const form of document.querySelectorAll("form[data-pieces]")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const button = form.querySelector("button");
    const status = form.querySelector("output");
    button.disabled = true;
    send(form, status).catch((error) => {
      status.value = error.message;
      button.disabled = false;
    });
  });
}
