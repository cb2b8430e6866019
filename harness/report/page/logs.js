// The excerpts of the logs: narrowed to a step, searched, and with the noise folded.

function logsView(asked) {
  // A link to a call is not one to a line of a log.
  const view = files.some(({ kind, path }) => kind === "calls" && path === asked.file) ? { ...asked, file: null, line: null } : asked;
  const { attempt, step } = view;
  const owner = ownership(attempt);
  const cited = findingsOf(view.subject, attempt).flatMap((finding) => finding.evidence);
  const wanted = files.find((file) => file.path === view.file);
  const logs = new Set([...filesOf(attempt).filter((file) => attempt && file.kind !== "state" && file.kind !== "calls"), wanted].filter(Boolean));
  /** `lines` are those of the file that lie in `span`. */
  const excerpt = (file, span) => {
    const numbers = new Set(cited.filter((evidence) => evidence.file === file.path).map((evidence) => evidence.line));
    const marked = (lines) => lines.map((line) => ({ ...line, cited: numbers.has(line.number), owner: owner(file, line) }));
    // A log without times, as of a boot, belongs to the cluster and to none of its tests.
    const timeless = file.kind === "state" || file.lines.every((line) => line.time === null);
    const narrowed = span && !timeless ? file.lines.filter((line) => within(line, span)) : file === wanted || view.subject.cluster ? file.lines : [];
    const whole = file === wanted && view.line > 0 && !narrowed.some((line) => line.number === view.line);
    return { file, marked, whole, span: !timeless && span, lines: marked(whole ? file.lines : narrowed) };
  };
  const interest = ({ file, lines }) => (file.kind === "log" ? 1 + lines.filter((line) => line.owner === "own").length + 100 * lines.filter((line) => line.cited).length : 0);
  // The whole attempt decides which log is open, so that choosing a step does not change it.
  const overall = [...logs].map((file) => excerpt(file, attempt));
  const open = wanted ?? overall.filter(({ lines }) => lines.length).toSorted((a, b) => interest(b) - interest(a))[0]?.file;
  const excerpts = step ? [...logs].map((file) => excerpt(file, step)) : overall;
  const body = h("div");
  const draw = (changes) => {
    if (changes) set(changes);
    const file = open ?? (settings.logSearch ? [...logs].find((file) => matchesIn(file).length) : null);
    const current = excerpts.find((excerpt) => excerpt.file === file);
    fill(body, current ? excerptsView(view, excerpts, current, cited) : h("p.quiet", null, settings.logSearch ? "No line that this page holds matches." : whyNoLines(view)));
    if (changes) reveal(body.querySelector(".when.during"), true);
  };
  if (!attempt && !wanted) return null;
  draw();
  const [others, searchable] = [filesOf(attempt), [...logs].some((file) => file.lines.length)];
  const oninput = (event) => draw({ logSearch: event.target.value });
  return h(
    "section.logs",
    null,
    h(
      "div.bar",
      null,
      h("h3", null, "Logs"),
      h("span.quiet", null, step && !excerpts.some(({ whole }) => whole) && `During “${step.text}”`),
      searchable && h("input", { id: "log-search", type: "search", placeholder: "Search the logs (f)", "aria-label": "Search the logs", value: settings.logSearch, oninput }),
      open && checkbox("fold", settings.fold, "Fold noise", (fold) => draw({ fold })),
    ),
    body,
    attempt && others.length && disclosure(counted(others.length, "raw file"), () => rawFilesView(others)),
  );
}

function matchesIn(file) {
  const needle = settings.logSearch.toLowerCase();
  return file.lines.filter((line) => line.text.toLowerCase().includes(needle));
}

/** Rows for the matches of a search. Where some lie outside the chosen time, headings say when each came. */
function dated(lines, span, { step, subject }) {
  const what = step ? "this step" : subject.cluster ? "this cluster's life" : "this test";
  const when = (line) => (!span || within(line, span) ? "during" : line.time > span.to ? "after" : "before");
  if (lines.every((line) => when(line) === "during")) return lines.map((line) => ({ line }));
  return lines.flatMap((line, index) => (index && when(line) === when(lines[index - 1]) ? [{ line }] : [{ when: when(line), what }, { line }]));
}

function whyNoLines({ attempt }) {
  if (data.logs === "linked") return "The page of an unfinished run only links to the logs. “kubetrial report” on this folder puts them in.";
  return attempt.failures.length ? "This page holds no line from that time." : "This page holds no error from that time. Other lines are kept only for failures.";
}

function rawFilesView(listed) {
  const row = (file) => h("div.file", null, rawLink(file.path, file.path.replace("clusters/", "")), h("span.quiet", null, size(file.bytes)));
  return [paged(listed, row), data.unlisted && h("p.quiet", null, `${counted(data.unlisted, "more file")} of the run are not listed.`)];
}

function excerptsView(view, excerpts, { file, lines, whole, marked, span }, cited) {
  const needle = settings.logSearch.toLowerCase();
  const tab = (other) => {
    const count = needle ? matchesIn(other.file).length : other.lines.length;
    const attributes = { href: fragmentOf({ ...view, file: other.file.path, line: null }), title: other.file.path, "aria-current": other.file === file, "data-focus": other.file.path };
    return (count || other.lines.length || other.file === file) && h("a.chip", attributes, other.file.label, h("b", null, String(count)));
  };
  const rows = needle ? dated(marked(matchesIn(file)), span, view) : folded(lines, view.line, settings.fold && file.kind === "log");
  const lineRow = (line) => lineView(view, file, line, needle);
  const render = ({ line, noise, missing, when, what }) => {
    if (line) return lineRow(line);
    if (when) return h(`div.gap.when.${when}`, null, `${when} ${what}`);
    if (missing) return h("div.gap", null, `${counted(missing, "line")} only in the `, rawLink(file.path, "raw file"));
    return h("button.fold", { tabindex: -1, onclick: (event) => expand(event.currentTarget, paged(noise, lineRow)) }, `${counted(noise.length, "line")} folded`);
  };
  const absent = view.line > 0 && !lines.some((line) => line.number === view.line);
  const quoted = absent && cited.find((evidence) => evidence.file === file.path && evidence.line === view.line);
  const isFirstWanted = ({ line, when }) => (needle ? when === "during" : view.line ? line?.number === view.line : line && (line.cited || isRelevantError(line)));
  const elsewhere = needle && excerpts.some((other) => other.file !== file && matchesIn(other.file).length);
  const nothing = !needle ? "No lines in that time." : elsewhere ? "No line of this log matches, but the tabs show which logs do." : "No line that this page holds matches.";
  return [
    h("div.chips", null, excerpts.map(tab)),
    absent && h("p.absent", null, `Line ${view.line} is only in the `, rawLink(file.path, "raw file"), ". ", quoted && h("code", null, quoted.text)),
    scroller("lines", file.label, rows.length ? paged(rows, render, rows.findIndex(isFirstWanted)) : h("div.gap", null, nothing)),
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
  const notable = (line) => line.owner === "own" || line.cited || isRelevantError(line) || (target && Math.abs(line.number - target) <= CONTEXT);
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
    h("a", { href: fragmentOf({ ...view, file: file.path, line: line.number }), title: "Link to this line", tabindex: -1 }, String(line.number)),
    h("span", null, pieces.map((piece, index) => (index % 2 ? h("mark", null, piece) : piece))),
  );
}
