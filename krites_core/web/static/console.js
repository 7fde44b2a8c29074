// Every page works without this script. It adds keys, kept text, live progress and early checks.
"use strict";

// A control with data-key="x" is pressed by that key, unless the reader is typing.
document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input[type=search]")) control.focus();
  else control.click();
});

document.querySelector("[data-enter-sends]")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

// The second half of a double click could land on the next page, and decide the next question.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button, a.button")) event.preventDefault();
}, true);

// Back and reload then fetch the page that the form was on, and do not post it again.
const cameFrom = document.body.dataset.cameFrom;
if (cameFrom) history.replaceState(null, "", cameFrom + location.hash);

// What is typed in a form with data-keep stays in this tab until it is saved or discarded. The
// version that the typing began from is a field too, so a later save still meets any conflict.
const NOT_KEPT = ["form_token", "seen", "shown"];
const kept = {
  get: (key) => JSON.parse(sessionStorage.getItem(key)),
  put(key, value) {
    try {
      sessionStorage.setItem(key, JSON.stringify(value));
    } catch {
      // There is no room, so the page asks before the text is lost.
      window.onbeforeunload = (event) => event.preventDefault();
    }
  },
};

function fill(form, pairs) {
  const left = new URLSearchParams(pairs);
  for (const control of form.elements) {
    if (!control.name || NOT_KEPT.includes(control.name) || control.matches("button")) continue;
    if (control.matches("[type=checkbox], [type=radio]")) {
      control.checked = left.has(control.name, control.value);
    } else if (left.has(control.name)) {
      const [first, ...others] = left.getAll(control.name);
      control.value = first;
      left.delete(control.name);
      for (const value of others) left.append(control.name, value);
      if (first !== control.defaultValue) control.closest("details")?.setAttribute("open", "");
    }
  }
  // Dropping an audience that the page does not offer would give the answer to more people.
  const offered = [...form.querySelectorAll("[name=audience]")].map((box) => box.value);
  for (const value of left.getAll("audience").filter((each) => !offered.includes(each))) {
    const label = make("label", { className: "check" });
    label.append(make("input", { type: "checkbox", name: "audience", value, checked: true }), value);
    form.querySelector(".audience details")?.before(label);
  }
}

function make(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function offerToDiscard(form) {
  const button = make("button", { type: "button", className: "small", textContent: "Discard it" });
  button.onclick = () => {
    sessionStorage.removeItem(form.dataset.keep);
    location.reload();
  };
  const note = make("div", { className: "message warn row", role: "status" });
  note.append(make("span", { textContent: "Your unsaved text is back." }), button);
  form.before(note);
}

if (document.querySelector(".toast")) sessionStorage.removeItem(kept.get("sent"));
if (!cameFrom) sessionStorage.removeItem("sent");
for (const form of document.querySelectorAll("form[data-keep]")) {
  const key = form.dataset.keep;
  const keep = () => kept.put(key, [...new FormData(form)].filter(([at]) => !NOT_KEPT.includes(at)));
  if (cameFrom) keep();
  else if (kept.get(key)) {
    fill(form, kept.get(key));
    if (!form.matches("[data-quiet]")) offerToDiscard(form);
  }
  form.addEventListener("input", keep);
  form.addEventListener("submit", () => {
    window.onbeforeunload = null;
    kept.put("sent", key);
  });
}
document.querySelector("[action='/sign-out']")?.addEventListener("submit", () => sessionStorage.clear());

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
    const tooLarge = [...input.files].reduce((sum, file) => sum + file.size, 0) > Number(input.dataset.maxBytes);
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
