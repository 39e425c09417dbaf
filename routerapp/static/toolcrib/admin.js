// Small behaviours, each switched on by a data attribute.
"use strict";

// Posts what is typed in a fieldset to a URL that only reads. Null stands for no answer.
function ask(url, fieldset) {
  // As a header, so that the post does not count as the form's one submission.
  const headers = { "X-CSRFToken": fieldset.form.elements.csrfmiddlewaretoken.value };
  // The baseline tells what was edited here from what the page opened with.
  const typed = [...new FormData(fieldset.form)].filter(([name]) => fieldset.elements[name] || name === "_baseline");
  const body = new URLSearchParams(typed);
  return fetch(url, { method: "POST", headers, body, redirect: "manual" }).catch(() => null);
}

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
    // In a form that saves, Enter would save it.
    if (box.form?.method === "post") box.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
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
      const request = (latest = ask(output.dataset.preview, fieldset));
      const response = await request;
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
    if ("atOnce" in output.dataset) schedule();
    // The admin's search menus report only to jQuery.
    window.django?.jQuery?.(fieldset).on("select2:select", schedule);
    // A sealed preview is renewed before it is acted on. If it then differs, the page stays, with all that was typed.
    let isCurrent = false;
    fieldset.form.addEventListener("submit", async (event) => {
      const seal = fieldset.elements.seal?.value;
      if (!seal || isCurrent) return;
      event.preventDefault();
      output.inert = true;
      await update();
      if (output.inert || fieldset.elements.seal?.value !== seal) return;
      isCurrent = true;
      [...output.querySelectorAll("button")].find((button) => button.value === event.submitter.value).click();
      isCurrent = false;
    });
  },

  // Under each box of lines, offers the names that the server has for it. A click adds one as a line.
  "[data-offers]"(fieldset) {
    let timer, latest;
    const show = (box, { names, more, completes }) => {
      const row = Object.assign(document.createElement("div"), { className: "offers" });
      for (const name of names) {
        const button = Object.assign(document.createElement("button"), { type: "button", textContent: name });
        button.addEventListener("click", () => {
          const kept = box.value.split("\n").filter((line) => line.trim() && line.trim() !== completes);
          box.value = [...new Set([...kept, name]), ""].join("\n");
          box.dispatchEvent(new Event("input", { bubbles: true }));
        });
        row.append(button);
      }
      if (more) row.append(`Type to search ${more} more.`);
      box.parentElement.querySelector(".offers")?.remove();
      box.after(row);
    };
    const update = async () => {
      const request = (latest = ask(fieldset.dataset.offers, fieldset));
      const response = await request;
      const offers = response?.ok ? await response.json() : {};
      if (request !== latest) return;
      for (const [name, offer] of Object.entries(offers)) show(fieldset.elements[name], offer);
    };
    fieldset.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(update, 100);
    });
    update();
  },

  // Sends the ticked boxes of this name as the lines of one field, since a post may have only 1,000 fields.
  "[data-joins]"(part) {
    part.closest("form").addEventListener("formdata", ({ formData }) => {
      formData.set(part.dataset.joins, formData.getAll(part.dataset.joins).join("\n"));
    });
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

  // From the first edit on, keeps Save in sight and asks before a link or another button drops the edit.
  ".settings .submit-row"(row) {
    const form = row.closest("form");
    let isUnsaved = false;
    form.addEventListener("input", (event) => {
      if (event.target.type === "search") return;
      isUnsaved = true;
      row.classList.add("unsaved");
    });
    form.addEventListener("submit", () => (isUnsaved = false));
    addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
  },

  // Gives a button another label once its form is edited.
  "[data-when-edited]"(button) {
    button.form.addEventListener("input", () => (button.textContent = button.dataset.whenEdited));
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
for (const menu of document.querySelectorAll("select[data-ticks]")) {
  const initial = menu.querySelector("option[selected]") ?? menu.options[0];
  if (!initial.selected) menu.dispatchEvent(new Event("change", { bubbles: true }));
}
