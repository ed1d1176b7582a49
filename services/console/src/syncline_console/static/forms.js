// Rows, suggestions, and the wizard. It uses what console.js declares.
"use strict";

on("click", "[data-add-row]", (button) => {
  const template = one("template", button.closest(".rows"));
  template.before(template.content.cloneNode(true));
  one("input, textarea", template.previousElementSibling).focus();
});
on("click", "[data-remove-row]", (button) => {
  one("[data-add-row]", button.closest(".rows")).focus();
  button.closest(".row").remove();
});

// Suggests fields, parameters and functions for the word before the caret.
const suggestions = Object.assign(document.createElement("ul"), { id: "suggestions", className: "suggestions" });
suggestions.setAttribute("role", "listbox");
const typedWord = (box) => box.value.slice(0, box.selectionStart).match(/(\{\{?\s*|"|\b[a-zA-Z]\w*\.)?[\p{L}\p{N}_]*$/u)[0];
const bare = (word) => word.toLowerCase().replace(/^[{"\s]+/, "");

function suggest(box) {
  const word = typedWord(box);
  const fits = ({ value }) =>
    value !== word && bare(value).startsWith(bare(word)) && (!word.startsWith("{") || value.startsWith("{"));
  const isConstant = box.closest(".row")?.querySelector("select")?.value === "constant";
  const isWanted = !isConstant && (bare(word) || word.startsWith("{") || !box.value);
  const found = isWanted ? all("#words option").filter(fits).slice(0, 8) : [];
  if (!found.length) return stopSuggesting(box);
  suggestions.replaceChildren(
    ...found.map(({ value, label }, number) => {
      const item = Object.assign(document.createElement("li"), { id: `suggestion-${number}` });
      item.setAttribute("role", "option");
      item.append(
        Object.assign(document.createElement("span"), { className: "code", textContent: value }),
        Object.assign(document.createElement("small"), { textContent: label }),
      );
      return item;
    }),
  );
  box.after(suggestions);
  box.setAttribute("aria-controls", suggestions.id);
  box.setAttribute("aria-autocomplete", "list");
  box.removeAttribute("aria-activedescendant");
}

function stopSuggesting(box) {
  suggestions.remove();
  box.removeAttribute("aria-activedescendant");
}

function take(item) {
  const box = suggestions.previousElementSibling;
  box.setRangeText(item.firstChild.textContent, box.selectionStart - typedWord(box).length, box.selectionStart, "end");
  stopSuggesting(box);
}

on("input", "[data-suggests]", suggest);
on("focusin", "[data-suggests]", (box) => box.value || suggest(box));
on("focusout", "[data-suggests]", stopSuggesting);
on("mousedown", ".suggestions li", (item, event) => {
  event.preventDefault();
  take(item);
});
on("keydown", "[data-suggests]", (box, event) => {
  if (!suggestions.isConnected) return;
  const items = [...suggestions.children];
  const chosen = one("[aria-selected=true]", suggestions);
  const step = { ArrowDown: 1, ArrowUp: chosen ? -1 : 0 }[event.key];
  if (step !== undefined) {
    const next = items.at((items.indexOf(chosen) + step) % items.length);
    for (const item of items) item.setAttribute("aria-selected", item === next);
    box.setAttribute("aria-activedescendant", next.id);
  } else if (event.key === "Enter" || (event.key === "Tab" && chosen)) take(chosen ?? items[0]);
  else if (event.key === "Escape") stopSuggesting(box);
  else return;
  event.preventDefault();
});

// htmx heeds a button's `formnovalidate` only after a click on it, and the form may still have gaps.
on("change", "[data-refreshes]", () => one("#stay").click());
on("input", "[data-previewed] input", (input) => htmx.trigger(input.closest("[data-previewed]"), "preview"));

// No server holds a wizard's task, so the browser keeps its form until it is saved or the reader signs out.
const keptAs = (wizard) => `wizard ${wizard.getAttribute("action")}`;
const kept = one("#wizard") && stored((storage) => storage.getItem(keptAs(one("#wizard"))));
const forget = () => stored((storage) => storage.removeItem(keptAs(one("#wizard"))));
function keep(wizard) {
  if (!("unsaved" in wizard.dataset)) return;
  stored((storage) => storage.setItem(keptAs(wizard), new URLSearchParams(new FormData(wizard))));
}
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    // Storage is full or switched off. The warning on leaving the page remains.
    return null;
  }
}
if (kept) one("#kept").hidden = false;
on("click", "[data-discard]", () => {
  forget();
  one("#kept").hidden = true;
});
on("click", "[data-continue]", (source) => {
  const values = new FormData();
  for (const [name, value] of new URLSearchParams(kept)) values.append(name, value);
  htmx.ajax("POST", one("#wizard").getAttribute("action"), { source, values, target: "#wizard", select: "#wizard", swap: "outerHTML" });
});
on("submit", "form[action='/signout']", () => stored((storage) => storage.clear()));

// htmx cannot download, and an ordinary submit would ask whether to leave the page.
on("click", "[data-export]", async (button, event) => {
  event.preventDefault();
  const body = new URLSearchParams(new FormData(button.form, button));
  const reply = await fetch(button.form.getAttribute("action"), { method: "POST", body }).catch(() => null);
  const name = reply?.headers.get("Content-Disposition")?.match(/"(.+)"/)[1];
  // The same request, through htmx, shows what is wrong.
  if (!name) return button.form.requestSubmit(button);
  const href = URL.createObjectURL(await reply.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
});

let isSaving = false;
on("input", "#wizard", (wizard) => {
  wizard.dataset.unsaved = "";
  keep(wizard);
});
on("htmx:beforeRequest", "#wizard", keep);
on("htmx:beforeOnLoad", "#wizard", (_, event) => {
  const next = event.detail.xhr.getResponseHeader("HX-Redirect");
  isSaving = Boolean(next);
  if (next && !next.startsWith("/signin")) forget();
});
addEventListener("beforeunload", (event) => !isSaving && one("#wizard[data-unsaved]") && event.preventDefault());

// "Add a channel" opens another tab. What is saved there appears in the wizard's lists.
const saves = new BroadcastChannel("saves");
if (one("[data-toast]")) saves.postMessage(null);
saves.onmessage = () => one("#wizard[data-step=basics] #stay")?.click();

let shown = {};
on("htmx:beforeSwap", "#wizard", (wizard) => {
  shown = { step: wizard.dataset.step, open: all("details", wizard).map((fold) => fold.open) };
});
on("htmx:afterSettle", "#wizard", (wizard, event) => {
  if (event.target !== wizard) return;
  keep(wizard);
  one("#kept").hidden = true;
  const folds = all("details", wizard);
  const isSameStep = shown.step === wizard.dataset.step;
  if (isSameStep && folds.length === shown.open.length) folds.forEach((fold, number) => (fold.open ||= shown.open[number]));
  if (!isSameStep || one("[role=alert]", wizard)) scrollTo(0, 0);
  centreStrips();
  if (!wizard.contains(document.activeElement)) one("#step-title").focus({ preventScroll: true });
});
