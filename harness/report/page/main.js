// The header, the keyboard, and showing what the address chooses.

const [notices, overview, evidence] = [h("div", { role: "status" }), h("div"), h("div")];
const detail = h("main", { tabindex: -1 }, notices, overview, evidence);
let shown = {};

function headerView() {
  const red = run.errors.length || [...run.tests, ...subjects].some(({ status }) => status === "failed" || status === "blocked");
  const standing = subjects.filter((subject) => subject.standing);
  const [state, word] = !run.finished ? ["blocked", "unfinished"] : red ? ["failed", "failed"] : ["passed", "passed"];
  document.title = `${word} · kubetrial ${plain(run.run)}`;
  const images = [...new Set(run.clusters.flatMap((cluster) => cluster.images))];
  const listing = (noun, items, tag) => items.length && disclosure(counted(items.length, noun), () => h("ul", null, items.map((item) => h("li", null, h(tag, null, item)))));
  const fact = (label, value) => h("span", null, h("span.quiet", null, `${label} `), value);
  return h(
    "header",
    null,
    h(
      "div.title",
      null,
      h("h1", null, "kubetrial"),
      h(`span.status.${state}`, null, word),
      fact("target", run.target),
      fact("provider", run.providers.join(", ") || "none came up"),
      run.merged_from ? fact("merged from", counted(run.merged_from.length, "run")) : fact("run", run.run),
      fact("took", duration(run.duration_s * 1000)),
      h("span.links", null, ["results.json", "junit.e2e.xml"].map((name) => rawLink(name)), h("button", { id: "theme", onclick: switchTheme }, "Light/dark")),
    ),
    h("div.context", null, h("span.quiet", null, run.simulated ?? "Nothing was simulated."), listing("notice", run.notices, "span"), listing("controller image", images, "code"), listing("run", run.merged_from ?? [], "code")),
    !run.finished && h("p.banner.blocked", null, "This run has not finished: it was killed, or is still going. Tests under way are shown as interrupted. Like those not started, they count as blocked."),
    standing.length && h("p.banner.not-deleted", null, "Not deleted: ", standing.map((subject, index) => [index && ", ", h("a", { href: fragmentOf({ subject }) }, subject.cluster.name)])),
    run.errors.map((error) => h("p.banner.failed", null, error)),
  );
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  set({ theme: dark ? "light" : "dark" });
  style.colorScheme = settings.theme;
}

function show() {
  const [view, before] = [chosen(), shown];
  shown = view;
  fill(notices, view.lacking.map((notice) => h("p.banner.blocked.lacking", null, notice)));
  const current = markCurrent();
  if (!view.subject) return [overview, evidence].forEach((part) => fill(part));
  if (view.subject !== before.subject) reveal(current);
  if (view.subject !== before.subject || view.attempt !== before.attempt) {
    fill(overview, overviewView({ subject: view.subject, attempt: view.attempt }));
    detail.scrollTop = 0;
  }
  redraw(view.line ? { logSearch: "" } : {});
  showTarget();
}

/** Draws the timeline, the calls and the logs with changed settings. The keyboard stays where it is. */
function redraw(changes) {
  set(changes);
  const focused = document.activeElement?.dataset.focus;
  fill(evidence, shown.attempt && timelineView(shown), callsView(shown), logsView(shown));
  [...detail.querySelectorAll("[data-focus]")].find((element) => element.dataset.focus === focused)?.focus({ preventScroll: true });
  reveal(detail.querySelector(".happening.failed, .happening.stuck"), true);
  reveal(detail.querySelector(".call.cited, .call.error"), true);
  reveal(detail.querySelector(".when.during") ?? detail.querySelector(".line.cited, .line.error"), true);
}

/** Scrolls the box that holds `element`, and not the page. */
function reveal(element, toTop) {
  if (!element) return;
  const [box, own] = [element.parentElement.getBoundingClientRect(), element.getBoundingClientRect()];
  if (toTop || own.top < box.top || own.bottom > box.bottom) element.parentElement.scrollTop += own.top - box.top - box.height / 4;
}

function showTarget() {
  const target = detail.querySelector(".lacking, .target, .absent");
  if (target?.matches(".call")) {
    reveal(target, true);
    target.closest("section").scrollIntoView();
  } else {
    target?.scrollIntoView({ block: "center" });
  }
  target?.querySelector("summary, a")?.focus({ preventScroll: true });
}

function open(link) {
  link?.focus({ preventScroll: true });
  link?.click();
}

function move(selector, by) {
  const links = [...document.querySelectorAll(selector)];
  open(links[links.findIndex((link) => link.getAttribute("aria-current") === "true") + by]);
}

const KEYS = new Map([
  ["j", () => move("a.test", 1)],
  ["k", () => move("a.test", -1)],
  ["n", () => move("a.step", 1)],
  ["p", () => move("a.step", -1)],
  ["/", () => document.getElementById("test-search").focus()],
  ["f", () => document.getElementById("log-search")?.focus()],
  ["Escape", () => open(detail.querySelector("[data-focus=whole]"))],
]);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input[type=search]")) {
    if (event.key === "Escape" && !event.target.value) event.target.blur();
  } else if (KEYS.has(event.key)) {
    event.preventDefault();
    KEYS.get(event.key)();
  }
});

// Following a link here shows it at once, and again if the reader has scrolled away from it since.
addEventListener("click", (event) => {
  const href = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!href || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (href !== location.hash) history.pushState(settings, "", href);
  show();
});
addEventListener("hashchange", show);

document.documentElement.style.colorScheme = settings.theme;
document.body.append(headerView(), navigationView(), detail);
drawList();
show();
