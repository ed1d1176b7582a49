// What every page does. Text from the server is only ever set as text.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
const remember = (name, value) => {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
};

// A page that was opened without its workspace stays in it when it is loaded again.
const ownPath = one("link[rel=canonical]")?.getAttribute("href");
if (ownPath && ownPath !== location.pathname) history.replaceState(null, "", ownPath + location.search + location.hash);

// The server writes times in the reader's zone, and learns it from a cookie.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const knowsZone = () => document.cookie.split("; ").includes(`syncline_zone=${encodeURIComponent(zone)}`);
if (!knowsZone()) {
  remember("syncline_zone", zone);
  if (knowsZone() && one("[data-zone]")) location.reload();
}

on("click", "[data-switch-theme]", () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember("syncline_theme", (root.dataset.theme = isDark ? "light" : "dark"));
});

// A link that signs in has its code after the #, which no server or log sees.
function signInByLink() {
  const form = one("#signin");
  if (!form || location.hash.length < 2) return;
  form.elements.code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.submit();
}
signInByLink();
addEventListener("hashchange", signInByLink);

on("click", "tr:has([data-row])", (row, event) => {
  const elsewhere = event.target.closest("a, button, input, summary, .menu, td:has(> input)");
  if (!elsewhere && getSelection().isCollapsed) one("[data-row]", row).click();
});

on("click", "[data-copy]", (button) => {
  button.previousElementSibling.select();
  // The clipboard's newer interface is missing on plain HTTP.
  if (document.execCommand("copy")) button.textContent = "Copied";
});

on("change", "[data-tick-all]", (box) => {
  for (const each of all("tbody [type=checkbox]", box.closest("table"))) each.checked = box.checked;
});

let confirmed = null;
on("submit", "form", (form, event) => {
  const button = event.submitter ?? one("button", form);
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (!question || confirmed === form) return;
  event.preventDefault();
  const dialog = one("#confirm");
  one("#question").textContent = question;
  one("[value=yes]", dialog).textContent = button.textContent;
  dialog.returnValue = "no";
  dialog.onclose = () => {
    if (dialog.returnValue !== "yes") return;
    confirmed = form;
    form.requestSubmit(event.submitter);
    confirmed = null;
  };
  dialog.showModal();
});

const closeMenus = (except) => all(".menu[open]").forEach((menu) => menu.contains(except) || (menu.open = false));
for (const type of ["click", "focusin"]) {
  document.addEventListener(type, (event) => event.target.id !== "main" && closeMenus(event.target));
}
on("click", "#main", (_, event) => closeMenus(event.target));

on("click", "[data-dismiss]", (button) => (button.parentElement.hidden = true));
setTimeout(() => all(".good[data-toast]").forEach((toast) => (toast.hidden = true)), 6000);

function showTrouble(message) {
  one("#trouble div").textContent = message;
  one("#trouble").hidden = false;
}
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const isOurs = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  showTrouble(isOurs ? xhr.responseText : `Syncline answered with the status ${xhr.status}. Try again shortly.`);
});
document.addEventListener("htmx:sendError", () => showTrouble("Syncline does not answer, so this page may be out of date."));

// Once an answer leads to another page, a further one would begin that page's load anew, and a slow page never came.
let leaving = false;
document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr } }) => (leaving ||= !!xhr.getResponseHeader("HX-Redirect")));
on("htmx:beforeRequest", "[hx-trigger^=every]", (part, event) => leaving && event.target === part && event.preventDefault());
addEventListener("pageshow", () => (leaving = false));

// A part that keeps itself up to date must not pull away what the reader is using.
const FOCUSABLE = "a, button, summary";
const isInUse = (part) =>
  document.hidden || one("[open]", part) || one("dialog[open]") || !getSelection().isCollapsed || part.matches(":active");
let focused = -1;
on("htmx:beforeRequest", "[data-live]", (part, event) => event.target === part && isInUse(part) && event.preventDefault());
document.addEventListener("htmx:beforeSwap", (event) => {
  const part = event.detail.requestConfig.elt;
  if (event.detail.isError) return;
  one("#trouble").hidden = true;
  if (!part.matches("[data-live]")) return;
  // A filter may have replaced the part while its own answer was under way.
  if (isInUse(part) || !part.isConnected) event.detail.shouldSwap = false;
  else focused = all(FOCUSABLE, part).indexOf(document.activeElement);
});
on("htmx:afterSettle", "[data-live], #live", (part) => {
  all(FOCUSABLE, part)[focused]?.focus({ preventScroll: true });
  focused = -1;
});

// "/" searches, "g" and a letter go to a page, and "j" and "k" go through a list.
let leader = false;
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    one(".menu[open] summary")?.focus();
    closeMenus(null);
  }
  const isTyping = event.target.matches("input:not([type=checkbox], [type=radio]), textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || one("dialog[open]")) return;
  if (leader) {
    all("[data-key]").find((link) => link.dataset.key === event.key)?.click();
  } else if (event.key === "/") {
    event.preventDefault();
    one("#find")?.focus();
  } else if (event.key === "j" || event.key === "k") {
    const rows = all("[data-row]");
    const present = rows.findIndex((link) => link.closest("tr").contains(document.activeElement));
    rows[Math.max(0, present + (event.key === "j" ? 1 : -1))]?.focus();
  }
  leader = !leader && event.key === "g";
});

// A strip that is wider than the window shows where the reader is.
function centreStrips() {
  for (const strip of all("[data-centres]")) {
    const [outer, inner] = [strip, one(strip.dataset.centres, strip) ?? strip].map((each) => each.getBoundingClientRect());
    strip.scrollLeft += inner.left + inner.width / 2 - outer.left - outer.width / 2;
  }
}
centreStrips();
