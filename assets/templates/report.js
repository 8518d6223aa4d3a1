// The page is whole without this. It adds the filters, the keys, the theme switch and the copy buttons.
// @ts-check
"use strict";

/** @type {(selector: string) => HTMLElement[]} */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
const cards = all(".finding");
const rows = all("#votes tbody tr");
const chips = /** @type {HTMLButtonElement[]} */ (all("#filters [aria-pressed]"));
const search = /** @type {HTMLInputElement | undefined} */ (all("#search")[0]);
/** @type {string[] | undefined} */
let texts;

/** Within a row of chips any that is pressed will do, and none pressed means all. */
function filter() {
  const words = (search?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const pressed = chips.filter((chip) => chip.ariaPressed === "true");
  texts ??= cards.map((card) => (card.textContent ?? "").toLowerCase());
  cards.forEach((card, at) => {
    const chosen = pressed.every(({ name }) => pressed.some((chip) => chip.name === name && chip.value === card.dataset[name]));
    card.hidden = rows[at].hidden = !chosen || !words.every((word) => texts?.[at].includes(word));
  });
  all(".group").forEach((group) => (group.hidden = !group.querySelector(".finding:not([hidden])")));
  const narrowed = pressed.length + words.length > 0;
  const number = String(cards.filter((card) => !card.hidden).length);
  all("#clear").forEach((button) => (button.hidden = !narrowed));
  all("#shown").forEach((note) => (note.textContent = narrowed ? (note.dataset.words ?? "").replace("#", number) : ""));
}

function showAll() {
  chips.forEach((chip) => (chip.ariaPressed = "false"));
  if (search) search.value = "";
  filter();
}

/**
 * A link must arrive even where its target is filtered out or folded away.
 * @param {string} hash
 */
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  const card = /** @type {HTMLElement | null | undefined} */ (target?.closest(".finding"));
  if (!card) return;
  if (card.hidden) showAll();
  [card.querySelector("details"), target?.closest("details")].forEach((details) => details?.setAttribute("open", ""));
  card.querySelector("summary")?.focus({ preventScroll: true });
  (target?.closest("summary") ? card : target)?.scrollIntoView();
}

/** @param {number} by */
function step(by) {
  const shown = cards.filter((card) => !card.hidden);
  const next = shown[shown.findIndex((card) => card.contains(document.activeElement)) + by];
  if (next) reveal("#" + next.id);
}

for (const chip of chips) {
  chip.addEventListener("click", () => {
    chip.ariaPressed = String(chip.ariaPressed !== "true");
    filter();
  });
}
search?.addEventListener("input", filter);
all("#clear")[0]?.addEventListener("click", () => {
  showAll();
  search?.focus();
});
all("#theme")[0].addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
for (const command of navigator.clipboard ? all("pre.command") : []) {
  const { copy, copied } = document.body.dataset;
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: copy });
  const holder = Object.assign(document.createElement("div"), { className: "copyable" });
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(command.textContent ?? "");
    button.textContent = copied ?? "";
  });
  button.addEventListener("blur", () => (button.textContent = copy ?? ""));
  command.replaceWith(holder);
  holder.append(command, button);
}
addEventListener("keydown", (event) => {
  if (event.key === "Escape") return showAll();
  if (event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  }
});
// A click on the link that is already in the address bar changes no hash.
addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a");
  if (link && link.hash === location.hash) reveal(link.hash);
});
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("beforeprint", () => all("details").forEach((details) => details.setAttribute("open", "")));
all("#filters, #theme").forEach((control) => (control.hidden = false));
reveal(location.hash);
