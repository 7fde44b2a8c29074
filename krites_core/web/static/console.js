// Every page works without this script. It adds keys, live progress and early checks.
"use strict";

// A control with data-key="x" is pressed by that key, unless the reader is typing.
document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});

// A form that changes something is sent once, however often its button is pressed.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
window.addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// A browser shows no reply to an upload that the server cuts short, so check the size here.
for (const input of document.querySelectorAll("input[data-max-bytes]")) {
  input.addEventListener("change", () => {
    const tooLarge = input.files[0]?.size > Number(input.dataset.maxBytes);
    input.setCustomValidity(tooLarge ? input.dataset.tooLarge : "");
    input.reportValidity();
  });
}

document.querySelector(".dismiss")?.addEventListener("click", (event) => {
  event.preventDefault();
  event.target.parentElement.remove();
});

async function followProgress() {
  try {
    const reply = await fetch(location.href);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const latest = page.querySelector("#progress");
    if (!latest) return location.reload();
    const shown = document.querySelector("#progress");
    if (!shown.isEqualNode(latest)) shown.replaceChildren(...latest.childNodes);
  } catch {
    // The server is out of reach for now. Keep asking.
  }
  setTimeout(followProgress, 600);
}
if (document.querySelector("#progress")) setTimeout(followProgress, 300);

document.querySelector("[aria-invalid=true]")?.focus();
