// The excerpts of the logs: narrowed to a step, searched, and with the noise folded.

/** What the reader has set. It lasts from one test to the next. */
const logSettings = { search: "", fold: true };

function logsView(view) {
  const { attempt, step } = view;
  const owner = ownership(attempt);
  const cited = findingsOf(view.subject, attempt).flatMap((finding) => finding.evidence);
  const wanted = view.file && (files.find((file) => file.path === view.file) ?? { path: view.file, label: view.file, kind: "state", lines: [] });
  const excerpt = (file) => {
    // A log without times, as of a boot, belongs to the cluster and to none of its tests.
    const timeless = file.kind === "state" || file.lines.every((line) => line.time === null);
    const narrowed = attempt && !timeless ? file.lines.filter((line) => within(line, step ?? attempt)) : file === wanted || view.subject.cluster ? file.lines : [];
    const whole = file === wanted && view.line > 0 && !narrowed.some((line) => line.number === view.line);
    const numbers = new Set(cited.filter((evidence) => evidence.file === file.path).map((evidence) => evidence.line));
    const lines = (whole ? file.lines : narrowed).map((line) => ({ ...line, cited: numbers.has(line.number), owner: owner(file, line) }));
    return { file, lines, whole };
  };
  const candidates = new Set([...filesOf(attempt).filter((file) => attempt && file.kind !== "state"), wanted].filter(Boolean));
  const excerpts = [...candidates].map(excerpt).filter(({ file, lines }) => lines.length || file === wanted);
  const interest = ({ file, lines }) => (file.kind === "log" ? 1 + lines.filter((line) => line.owner === "own").length + 100 * lines.filter((line) => line.cited).length : 0);
  const current = excerpts.find(({ file }) => file === wanted) ?? excerpts.toSorted((a, b) => interest(b) - interest(a))[0];
  const body = h("div");
  const draw = () => fill(body, current ? excerptsView(view, excerpts, current, cited) : h("p.quiet", null, whyNoLines(view)));
  const set = (name, property) => (event) => {
    logSettings[name] = event.target[property];
    draw();
  };
  draw();
  const others = filesOf(attempt);
  return h(
    "section.logs",
    null,
    h(
      "div.bar",
      null,
      h("h3", null, "Logs"),
      h("span.quiet", null, step && !current?.whole && `During “${step.text}”`),
      current && h("input", { id: "log-search", type: "search", placeholder: "Search the logs (f)", "aria-label": "Search the logs", value: logSettings.search, oninput: set("search", "value") }),
      current && h("label", null, h("input", { type: "checkbox", id: "fold", checked: logSettings.fold, onchange: set("fold", "checked") }), " Fold noise"),
    ),
    body,
    attempt && others.length && disclosure(counted(others.length, "raw file"), () => rawFilesView(others)),
  );
}

function whyNoLines({ attempt }) {
  if (data.logs === "linked") return "The page of an unfinished run only links to the logs. “kubetrial report” on this folder puts them in.";
  return attempt.failures.length ? "This page holds no line from that time." : "This page holds no error from that time. Other lines are kept only for failures.";
}

function rawFilesView(listed) {
  const row = (file) => h("div.file", null, rawLink(file.path, file.path.replace("clusters/", "")), h("span.quiet", null, size(file.bytes)));
  return [paged(listed, row), data.unlisted && h("p.quiet", null, `${counted(data.unlisted, "more file")} of the run are not listed.`)];
}

function excerptsView(view, excerpts, { file, lines, whole }, cited) {
  const needle = logSettings.search.toLowerCase();
  const matches = (lines) => (needle ? lines.filter((line) => line.text.toLowerCase().includes(needle)) : lines);
  const tab = (other) =>
    h(
      "a.chip",
      { href: fragmentOf({ ...view, file: other.file.path, line: null }), title: other.file.path, "aria-current": other.file === file, "data-focus": other.file.path },
      other.file.label,
      h("b", null, String(matches(other.lines).length)),
    );
  const rows = needle ? matches(lines).map((line) => ({ line })) : folded(lines, view.line, logSettings.fold && file.kind === "log");
  const lineRow = (line) => lineView(view, file, line, needle);
  const render = ({ line, noise, missing }) => {
    if (line) return lineRow(line);
    if (missing) return h("div.gap", null, `${counted(missing, "line")} only in the `, rawLink(file.path, "raw file"));
    return h("button.fold", { onclick: (event) => expand(event.currentTarget, paged(noise, lineRow)) }, `${counted(noise.length, "line")} folded`);
  };
  const absent = view.line > 0 && !lines.some((line) => line.number === view.line);
  const quoted = absent && cited.find((evidence) => evidence.file === file.path && evidence.line === view.line);
  return [
    h("div.chips", null, excerpts.map(tab)),
    absent && h("p.absent", null, `Line ${view.line} is only in the `, rawLink(file.path, "raw file"), ". ", quoted && h("code", null, quoted.text)),
    h(
      "div.lines.scroller",
      { tabindex: 0, role: "group", "aria-label": file.label },
      rows.length ? paged(rows, render, rows.findIndex(({ line }) => (view.line ? line?.number === view.line : line && (line.cited || isRelevantError(line))))) : h("div.gap", null, needle ? "No line here matches." : "No lines."),
    ),
    h(
      "p.quiet.extent",
      null,
      rawLink(file.path),
      file.read && ` (${size(file.bytes)}). This page holds ${file.lines.length.toLocaleString("en")} of its ${file.unread ? "first " : ""}${counted(file.read, "line")}`,
      file.cut && ", cut to keep the page small",
      whole && ", shown here whatever their time",
      file.read && ".",
    ),
  ];
}

function isRelevantError(line) {
  return line.entry.first.level === "error" && line.owner !== "foreign";
}

/** Rows for `lines`: each a `line`, a run of `noise`, or a count of `missing` lines. */
function folded(lines, target, fold) {
  const [SHORTEST_FOLD, CONTEXT] = [2, 5];
  const notable = (line) => line.owner === "own" || line.cited || isRelevantError(line) || Math.abs(line.number - target) <= CONTEXT;
  const folding = fold && lines.some(notable);
  const rows = [];
  let noise = [];
  const endRun = () => {
    rows.push(...(noise.length < SHORTEST_FOLD ? noise.map((line) => ({ line })) : [{ noise }]));
    noise = [];
  };
  for (const line of lines) {
    if (line.missingBefore && line !== lines[0]) {
      endRun();
      rows.push({ missing: line.missingBefore });
    }
    if (folding && !notable(line)) {
      noise.push(line);
    } else {
      endRun();
      rows.push({ line });
    }
  }
  endRun();
  return rows;
}

function lineView(view, file, line, needle) {
  const text = plain(line.text);
  const pieces = needle ? text.split(new RegExp(`(${needle.replace(/[^\w\s]/g, "\\$&")})`, "i")) : [text];
  const classes = [line.level, line.cited && "cited", line.number === view.line && "target"].filter(Boolean).join(".");
  return h(
    `div.line.${classes}`,
    null,
    h("a", { href: fragmentOf({ ...view, file: file.path, line: line.number }), title: "Link to this line" }, String(line.number)),
    h("span", null, pieces.map((piece, index) => (index % 2 ? h("mark", null, piece) : piece))),
  );
}
