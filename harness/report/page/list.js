// The list of tests and clusters, with its search and filters.

const list = h("div.list");

function isOfKind(subject, kind) {
  return subject.status === kind || MARKS[kind]?.(subject);
}

function navigationView() {
  const chip = (kind) => {
    const count = subjects.filter((subject) => isOfKind(subject, kind)).length;
    const isOn = () => settings.kinds.includes(kind);
    const onclick = ({ currentTarget }) => {
      set({ kinds: isOn() ? settings.kinds.filter((other) => other !== kind) : [...settings.kinds, kind] });
      currentTarget.setAttribute("aria-pressed", isOn());
      drawList();
    };
    return (count || isOn()) && h(`button.chip.${kind}`, { onclick, "aria-pressed": isOn() }, kind.replaceAll("-", " "), h("b", null, String(count)));
  };
  const oninput = (event) => {
    set({ search: event.target.value });
    drawList();
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    open(list.querySelector("a"));
  };
  list.addEventListener("keydown", (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    move("a.test", by);
  });
  return h(
    "nav",
    { "aria-label": "Tests" },
    h("input", { id: "test-search", type: "search", placeholder: "Search tests and causes (/)", "aria-label": "Search tests and causes", value: settings.search, oninput, onkeydown }),
    h("div.chips", null, [...STATUSES, ...Object.keys(MARKS)].map(chip)),
    list,
    h("p.keys.quiet", null, "j, k: test · n, p: step · Esc: all steps"),
  );
}

/** The one line that stands under a subject's name. */
function reasonOf(subject, [finding]) {
  if (subject.status === "skipped" || subject.status === "not-started") return null;
  const stuck = subject.attempts.at(-1)?.steps.find((step) => step.stuck);
  if (stuck && !finding) return `stopped at: ${stuck.text}`;
  return subject.bug?.summary ?? (finding && headline(finding)) ?? subject.message;
}

function drawList() {
  const words = settings.search.toLowerCase().split(/\s+/);
  const row = (subject) => {
    const findings = findingsOf(subject, tellingAttempt(subject));
    const [reason, checks, { history }] = [reasonOf(subject, findings), skippedChecksOf(subject), subject];
    const marks = [checks.length && `${counted(checks.length, "check")} skipped`, history?.causes.length && `failed in ${failedRuns(history)} of ${history.runs} runs`].filter(Boolean);
    const causes = [...findings, ...(history?.causes ?? [])].flatMap(({ id, code, blame, summary }) => [id, code, blame, summary]);
    const text = [subject.name, subject.message, reason, ...marks, ...checks, ...causes].join(" ").toLowerCase();
    if ((settings.kinds.length && !settings.kinds.some((kind) => isOfKind(subject, kind))) || !words.every((word) => text.includes(word))) return null;
    return h(
      `a.test.${subject.status}`,
      { href: fragmentOf({ subject }), title: `${subject.name}: ${subject.status.replaceAll("-", " ")}` },
      h("span.name", null, breakable(subject.name)),
      h("span.amount", null, subject.attempts.length && lasted(...subject.attempts)),
      reason && h("span.why", null, reason.slice(0, 200)),
      marks.length && h("span.marks", null, marks.join(" · ")),
    );
  };
  const rows = subjects.map(row).filter(Boolean);
  fill(list, rows.length ? rows : h("p.quiet", null, "No test matches."));
  markCurrent();
}

/** Returns the row of what is shown. It is the list's one stop for Tab, so that the next is in the detail. */
function markCurrent() {
  const links = [...list.querySelectorAll("a")];
  const href = shown.subject && fragmentOf({ subject: shown.subject });
  const current = links.find((link) => link.getAttribute("href") === href);
  for (const link of links) {
    link.setAttribute("aria-current", link === current);
    link.tabIndex = link === (current ?? links[0]) ? 0 : -1;
  }
  return current;
}
