// The calls to ARM: who made each, what Azure answered, and what a write changed.

/** A call as a line of its file, for the timeline. */
function lineOfCall(call) {
  const time = Date.parse(call.time);
  // A resource that is not there is an ordinary answer to a read.
  const failed = (call.error || call.status >= 400) && !(call.read && call.status === 404);
  const text = `${call.caller}  ${call.method} ${call.target}  ${outcomeOf(call)}`;
  const line = { number: call.line, earliest: time, time, level: failed ? "error" : "info", text, call, routine: call.read && !failed };
  return Object.assign(line, { entry: { first: line, text } });
}

function outcomeOf({ status, error, changes, injected }) {
  const answer = `${status || "no answer"}${injected ? " (a fault of the test's)" : ""}`;
  if (error) return `${answer} ${error.code}`;
  if (!changes) return answer;
  const brief = (change) => {
    const [sign, whole] = !("before" in change) ? ["+", "created"] : "after" in change ? ["~", "replaced"] : ["−", "deleted"];
    // From the innermost named child on.
    const end = change.path.replace(/^.*\.(?=\w+\[)/, "").replace(/(^|\.)properties\./g, "$1");
    return change.path ? `${sign}${end}` : whole;
  };
  return `${answer}  ${changes.map(brief).join("  ") || "changed nothing"}`;
}

/** The records of the view's cluster: its own first, then those of its failures, which repeat parts of that. */
function recordsOf({ subject, attempt }) {
  const cluster = attempt?.cluster ?? clusterOf(subject)?.cluster.name;
  return files.filter(({ kind, owner, read }) => kind === "calls" && owner === cluster && read).sort((a, b) => a.path.length - b.path.length);
}

/** Each call once, in order, as a `line` of a `file`: of the one that the address names, if that has it. */
function callsOf(view) {
  const calls = new Map();
  for (const file of recordsOf(view)) {
    for (const line of file.lines) {
      const key = `${line.call.time} ${line.call.method} ${line.call.target}`;
      if (calls.get(key)?.file.path !== view.file || !view.file) calls.set(key, { file, line });
    }
  }
  return [...calls.values()].sort((a, b) => a.line.time - b.line.time);
}

function callsView(view) {
  const { attempt, step } = view;
  const records = recordsOf(view);
  const [record, named] = [records[0], records.find(({ path }) => path === view.file)];
  if (!record || !(attempt || named)) return null;
  const owner = ownership(attempt);
  const cited = findingsOf(view.subject, attempt).flatMap((finding) => finding.evidence);
  const isTarget = ({ file, line }) => file === named && line.number === view.line;
  const isCited = ({ file, line }) => cited.some((evidence) => evidence.file === file.path && evidence.line === line.number);
  const isForeign = ({ file, line }) => owner(file, line) === "foreign";
  const isWanted = (one) => settings.neighbours || !isForeign(one);
  const isOfKind = ({ line }) => settings.reads || !line.routine;
  const inTime = callsOf(view).filter((one) => isTarget(one) || (attempt && within(one.line, step ?? attempt)));
  const calls = inTime.filter((one) => isTarget(one) || isCited(one) || (isWanted(one) && isOfKind(one)));
  const reads = inTime.filter((one) => one.line.routine && isWanted(one)).length;
  const foreign = inTime.filter((one) => isForeign(one) && isOfKind(one)).length;
  const render = (one) => callView(view, one.file, one.line, { cited: isCited(one), target: isTarget(one) });
  return h(
    "section.arm",
    null,
    h(
      "div.bar",
      null,
      h("h3", null, "ARM calls"),
      h("span.quiet", null, step ? `During “${step.text}”` : calls.some(({ line }) => line.call.changes) && "Choose a write to see what it changed."),
      reads && checkbox("reads", settings.reads, counted(reads, "read"), (reads) => redraw({ reads })),
      foreign && checkbox("foreign-calls", settings.neighbours, `${foreign} of ${attempt.namespace ? "other " : ""}tests`, (neighbours) => redraw({ neighbours })),
    ),
    named && view.line && !calls.some(isTarget) && h("p.absent", null, `Line ${view.line} is only in the `, rawLink(named.path, "raw file"), "."),
    scroller("calls", "ARM calls", calls.length ? paged(calls, render, calls.findIndex(isTarget)) : h("div.gap", null, "This page holds no write from that time.")),
    h("p.quiet.extent", null, rawLink(record.path), ` (${size(record.bytes)}). This page holds ${record.lines.length.toLocaleString("en")} of its ${counted(record.read, "call")}`, record.cut && ", cut to keep the page small", "."),
  );
}

function callView(view, file, line, { cited, target }) {
  const { call } = line;
  const body = h("div.particulars");
  const draw = () =>
    fill(
      body,
      call.error && h("p.refusal", null, h("b", null, call.error.code, ": "), call.error.message),
      call.changes?.map(changeView),
      call.changes?.length === 0 && h("p.quiet", null, "The resource is as it was before."),
      call.request && [h("p.where", null, "The request"), h("pre", null, pretty(call.request))],
      h("p.quiet", null, call.test && `For ${call.test}. `, h("a", { tabindex: -1, href: fragmentOf({ ...view, file: file.path, line: line.number }) }, `Link to line ${line.number}`)),
    );
  if (target) draw();
  return h(
    ["details.call", line.level, cited && "cited", target && "target"].filter(Boolean).join("."),
    { open: target, ontoggle: (event) => (event.target.open ? body.hasChildNodes() || draw() : fill(body)) },
    h(
      "summary",
      { tabindex: -1 },
      h("time", null, clock(line.time)),
      h("b.caller", null, call.caller),
      h("span.text", null, `${call.method} `, breakable(call.target), " ", h("span.outcome", null, outcomeOf(call))),
    ),
    body,
  );
}

function changeView(change) {
  const side = (tag, sign, value) => value !== undefined && h(tag, null, pretty(value).replace(/^/gm, `${sign} `));
  return h("div.diff", null, h("p.where", null, change.path || "The whole resource"), side("del", "−", change.before), side("ins", "+", change.after));
}

/** Indented JSON, in which ids start at the resource's type. */
function pretty(value) {
  return JSON.stringify(value, null, 2).replace(/\/subscriptions\/[^/"]+\/resourceGroups\/[^/"]+\/providers\/[^/"]+/gi, "…");
}
