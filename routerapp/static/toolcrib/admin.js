// Small behaviours, each switched on by a data attribute.
"use strict";

const behaviours = {
  // Copies the text beside the button. Without HTTPS there is no clipboard, so the text is left selected.
  "[data-copy]"(button) {
    button.addEventListener("click", async () => {
      const text = button.parentElement.querySelector("pre");
      getSelection().selectAllChildren(text);
      const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
      button.textContent = copied ? "Copied" : "Selected";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
  },

  // The nth button shows the nth [data-pane] beside the row of buttons.
  ".tabs"(tabs) {
    const buttons = [...tabs.children];
    const panes = tabs.parentElement.querySelectorAll(":scope > [data-pane]");
    for (const chosen of buttons) {
      chosen.addEventListener("click", () => buttons.forEach((button, index) => {
        button.setAttribute("aria-pressed", button === chosen);
        panes[index].hidden = button !== chosen;
      }));
    }
  },

  // Narrows the rows that the attribute selects to those that hold every word typed.
  "[data-search]"(box) {
    box.addEventListener("input", () => {
      const words = box.value.toLowerCase().split(/\s+/);
      for (const row of document.querySelectorAll(box.dataset.search)) {
        row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
      }
    });
  },

  // Shows each part of the form only for the values that use it: data-reveals='{"selector": ["value"]}'.
  "[data-reveals]"(field) {
    const update = () => {
      for (const [selector, values] of Object.entries(JSON.parse(field.dataset.reveals))) {
        for (const part of field.form.querySelectorAll(selector)) {
          part.hidden = !values.includes(field.value) && !part.querySelector(".errorlist");
        }
      }
    };
    field.addEventListener("change", update);
    update();
  },

  // Fills the element with what the server says about its fieldset, as the user types.
  "[data-preview]"(output) {
    const fieldset = output.closest("fieldset");
    let timer, latest;
    const update = async () => {
      const wanted = ([name]) => fieldset.elements[name];
      // As a header, so that the post does not count as the form's one submission.
      const headers = { "X-CSRFToken": fieldset.form.elements.csrfmiddlewaretoken.value };
      const body = new URLSearchParams([...new FormData(fieldset.form)].filter(wanted));
      const request = (latest = fetch(output.dataset.preview, { method: "POST", headers, body, redirect: "manual" }));
      const response = await request.catch(() => null);
      const html = response?.ok ? await response.text() : "The preview could not be loaded.";
      if (request === latest) Object.assign(output, { innerHTML: html, inert: false });
    };
    const schedule = () => {
      output.inert = true; // until it describes what is typed now
      clearTimeout(timer);
      latest = null;
      timer = setTimeout(update, 200);
    };
    fieldset.addEventListener("input", schedule);
    // The admin's search menus report only to jQuery.
    window.django?.jQuery?.(fieldset).on("select2:select", schedule);
  },

  // Ticks the checkbox that a choice cannot do without, for as long as it is chosen: data-ticks='{"value": "name"}'.
  "[data-ticks]"(field) {
    let ticked;
    field.addEventListener("change", () => {
      if (ticked) ticked.checked = false;
      const needed = field.form.elements[JSON.parse(field.dataset.ticks)[field.value]];
      ticked = needed?.checked ? null : needed;
      if (ticked) ticked.checked = true;
    });
  },

  // Keeps Save in sight from the first edit on.
  ".settings .submit-row"(row) {
    row.closest("form").addEventListener("input", () => row.classList.add("unsaved"));
  },

  // Follows a log's search into older rows, until the list has this many or the log ends.
  async "[data-fill]"(link) {
    const rowsOf = (page) => page.querySelectorAll("#rows tbody tr");
    while (link?.dataset.fill > rowsOf(document).length) {
      link.textContent = "Searching…";
      const response = await fetch(link.href, { redirect: "manual" }).catch(() => null);
      link.textContent = "Search further back";
      if (!response?.ok) return;
      const older = new DOMParser().parseFromString(await response.text(), "text/html");
      const body = document.querySelector("#rows tbody");
      if (body) body.append(...rowsOf(older));
      else document.getElementById("rows").replaceWith(older.getElementById("rows"));
      const next = older.getElementById("older");
      link.replaceWith(next ?? "");
      link = next;
      const [matches, found] = [document.getElementById("matches"), rowsOf(document).length];
      matches.textContent = link ? `${found}+` : found;
      matches.parentElement.hidden = !found;
    }
  },

  // Sends the form once. A new password comes with a new session cookie, which a second click would throw away.
  "form[data-once], #user_form"(form) {
    let sent = false;
    form.addEventListener("submit", (event) => (sent ? event.preventDefault() : (sent = true)));
    form.addEventListener("input", () => (sent = false));
    addEventListener("pageshow", () => (sent = false));
  },

  "[data-confirm]"(button) {
    button.addEventListener("click", (event) => confirm(button.dataset.confirm) || event.preventDefault());
  },
};

for (const [selector, start] of Object.entries(behaviours)) {
  document.querySelectorAll(selector).forEach(start);
}

// On a slow network, people type before this script has loaded.
for (const field of document.querySelectorAll("input, textarea")) {
  const isEdited = field.matches("[type=checkbox], [type=radio]")
    ? field.checked !== field.defaultChecked
    : field.value !== field.defaultValue;
  if (isEdited) field.dispatchEvent(new Event("input", { bubbles: true }));
}
