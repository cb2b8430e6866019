// The header, the list of tests, the keyboard, and what the URL's fragment chooses.

const filter = { search: "", statuses: new Set() };
const list = h("div.list");
const [overview, evidence] = [h("div"), h("div")];
const detail = h("main", { tabindex: -1 }, overview, evidence);
let shown = {};

function headerView() {
  const red = run.errors.length || subjects.some(({ status }) => status === "failed" || status === "blocked");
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
      fact("run", run.run),
      fact("took", duration(run.duration_s * 1000)),
      h("span.links", null, ["results.json", "junit.e2e.xml"].map((name) => rawLink(name)), h("button", { id: "theme", onclick: switchTheme }, "Light/dark")),
    ),
    h("div.context", null, h("span.quiet", null, run.simulated ?? "Nothing was simulated."), listing("notice", run.notices, "span"), listing("controller image", images, "code")),
    !run.finished && h("p.banner.blocked", null, "This run has not finished: it was killed, or is still going. Tests without a verdict count as blocked."),
    run.errors.map((error) => h("p.banner.failed", null, error)),
  );
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

function navigationView() {
  const chip = (status) => {
    const count = subjects.filter((subject) => subject.status === status).length;
    const onclick = ({ currentTarget }) => {
      if (!filter.statuses.delete(status)) filter.statuses.add(status);
      currentTarget.setAttribute("aria-pressed", filter.statuses.has(status));
      drawList();
    };
    return count && h(`button.chip.${status}`, { onclick, "aria-pressed": false }, status.replace("-", " "), h("b", null, String(count)));
  };
  const oninput = (event) => {
    filter.search = event.target.value.toLowerCase();
    drawList();
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    open(list.querySelector("a"));
  };
  return h(
    "nav",
    { "aria-label": "Tests" },
    h("input", { id: "test-search", type: "search", placeholder: "Search tests and causes (/)", "aria-label": "Search tests and causes", oninput, onkeydown }),
    h("div.chips", null, STATUSES.map(chip)),
    list,
    h("p.keys.quiet", null, "j, k: test · n, p: step · Esc: all steps"),
  );
}

function drawList() {
  const words = filter.search.split(/\s+/);
  const row = (subject) => {
    const findings = findingsOf(subject, tellingAttempt(subject));
    const text = [subject.name, subject.message, ...findings.flatMap(({ id, code, blame, summary }) => [id, code, blame, summary])].join(" ").toLowerCase();
    if ((filter.statuses.size && !filter.statuses.has(subject.status)) || !words.every((word) => text.includes(word))) return null;
    const reason = subject.status !== "skipped" && (findings[0]?.summary ?? subject.message);
    return h(
      `a.test.${subject.status}`,
      { href: fragmentOf({ subject }), "aria-current": subject === shown.subject, title: `${subject.name}: ${subject.status}` },
      h("span.name", null, subject.name),
      h("span.amount", null, subject.attempts.length && duration(subject.ms)),
      reason && h("span.why", null, reason.slice(0, 200)),
    );
  };
  const rows = subjects.map(row).filter(Boolean);
  fill(list, rows.length ? rows : h("p.quiet", null, "No test matches."));
}

function show() {
  const [view, before] = [chosen(), shown];
  if (!view.subject) return fill(overview, h("p.quiet", null, "This run selected no test."));
  shown = view;
  const focused = document.activeElement?.dataset.focus;
  if (view.line) logSettings.search = "";
  if (view.subject !== before.subject || view.attempt !== before.attempt) {
    fill(overview, overviewView({ subject: view.subject, attempt: view.attempt }));
    detail.scrollTop = 0;
  }
  fill(evidence, view.attempt && timelineView(view), (view.attempt || view.file) && logsView(view));
  for (const link of list.querySelectorAll("a")) {
    const current = link.getAttribute("href") === fragmentOf({ subject: view.subject });
    link.setAttribute("aria-current", current);
    if (current && view.subject !== before.subject) reveal(link);
  }
  [...detail.querySelectorAll("[data-focus]")].find((element) => element.dataset.focus === focused)?.focus({ preventScroll: true });
  reveal(detail.querySelector(".happening.failed"), true);
  reveal(detail.querySelector(".line.cited, .line.error"), true);
  showLine();
}

/** Scrolls the box that holds `element`, and not the page. */
function reveal(element, toTop) {
  if (!element) return;
  const [box, own] = [element.parentElement.getBoundingClientRect(), element.getBoundingClientRect()];
  if (toTop || own.top < box.top || own.bottom > box.bottom) element.parentElement.scrollTop += own.top - box.top - box.height / 4;
}

function showLine() {
  const line = detail.querySelector(".line.target, .absent");
  line?.scrollIntoView({ block: "center" });
  line?.querySelector("a").focus({ preventScroll: true });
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
  if (href !== location.hash) history.pushState(null, "", href);
  show();
});
addEventListener("hashchange", show);

document.body.append(headerView(), navigationView(), detail);
drawList();
show();
