// Builds elements. Strings become text nodes and never markup. The files of this folder are one module.

const COLOUR_CODE = /\x1b\[[0-9;?]*[A-Za-z]/g;
const INVISIBLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Drops colour codes, and spells out the characters with which a log could hide or reorder text. */
function plain(text) {
  const spelled = (letter) => `\\u{${letter.charCodeAt(0).toString(16)}}`;
  return String(text).replace(COLOUR_CODE, "").replaceAll("\r\n", "\n").replace(INVISIBLE, spelled);
}

/** `h("a.class", {href}, ...children)`. Absent attributes and children are left out. */
function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes);
  return fill(element, children);
}

function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => child instanceof Node || child);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : plain(child))));
  return element;
}

/** A link to a file of the artifacts, whatever its path looks like. */
function rawLink(path, text) {
  const segments = path.toWellFormed().split("/").filter((segment) => !/^\.{0,2}$/.test(segment));
  return h("a", { href: `./${segments.map(encodeURIComponent).join("/")}` }, text ?? path);
}

/** Sets what stands between backticks as code. */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", null, part) : part));
}

/** A long name, with the places at which a line may break. */
function breakable(name) {
  return name.split(/(?<=::|[_/])/).map((part) => [part, h("wbr")]);
}

function command(text) {
  const code = h("code", null, text);
  const copy = async ({ currentTarget: button }) => {
    getSelection().selectAllChildren(code);
    // Only secure origins have a clipboard. Elsewhere the command stays selected.
    const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
  };
  return h("div.command", null, code, h("button", { onclick: copy }, "Copy"));
}

/** A list of `[label, value]`, less the rows without a value. */
function facts(...rows) {
  const present = rows.filter(([, value]) => (Array.isArray(value) ? value.length : value));
  return h("dl", null, present.map(([label, value]) => [h("dt", null, label), h("dd", null, value)]));
}

/** A `<details>` whose content is built when it is first opened. */
function disclosure(summary, content) {
  const body = h("div");
  const ontoggle = () => body.hasChildNodes() || fill(body, content());
  return h("details", { ontoggle }, h("summary", null, summary), body);
}

/** A scrolling box of rows. It is one stop for Tab, and the arrow keys move through it. */
function scroller(kind, label, rows) {
  const onkeydown = (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    const stops = [...box.querySelectorAll("[tabindex='-1']")];
    const { top } = box.getBoundingClientRect();
    const next = event.target === box ? stops.find((stop) => stop.getBoundingClientRect().top >= top) : stops[stops.indexOf(event.target) + by];
    if (next) event.preventDefault();
    next?.focus();
  };
  const box = h(`div.${kind}.scroller`, { tabindex: 0, role: "group", "aria-label": label, onkeydown }, rows);
  return box;
}

function checkbox(id, checked, label, change) {
  return h("label", null, h("input", { type: "checkbox", id, "data-focus": id, checked, onchange: (event) => change(event.target.checked) }), ` ${label}`);
}

/** Renders a page of `rows` around the one at `index`, with buttons for the rest. */
function paged(rows, render, index = 0) {
  const PAGE = 200;
  const more = (count, word, next) =>
    count > 0 && h("button.more", { tabindex: -1, onclick: (event) => expand(event.currentTarget, next()) }, counted(count, `${word} row`));
  const slice = (from, to) => rows.slice(from, to).map(render);
  const later = (from) => more(rows.length - from, "more", () => [slice(from, from + PAGE), later(from + PAGE)]);
  const earlier = (to) => more(to, "earlier", () => [earlier(to - PAGE), slice(Math.max(0, to - PAGE), to)]);
  const first = Math.max(0, index - PAGE / 2);
  return [earlier(first), slice(first, first + PAGE), later(first + PAGE)];
}

/** Replaces a button with what it stood for, and keeps the keyboard there. */
function expand(button, content) {
  const elements = content.flat(Infinity).filter(Boolean);
  button.replaceWith(...elements);
  const next = elements.map((element) => (element.matches("a, button") ? element : element.querySelector("a, summary"))).find(Boolean);
  next?.focus({ preventScroll: true });
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function duration(ms) {
  if (ms < 59950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Math.round(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** The time of day in UTC. */
function clock(ms, precise = true) {
  return new Date(ms).toISOString().slice(-13, precise ? -1 : -5);
}
