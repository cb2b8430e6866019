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
    return change.path ? `${sign}${change.path.replace(/(^|\.)properties\./g, "$1")}` : whole;
  };
  return `${answer}  ${changes.map(brief).join("  ") || "changed nothing"}`;
}

function callsView(view) {
  const { attempt, step } = view;
  const file = files.find(({ kind, path }) => kind === "calls" && path === view.file) ?? filesOf(attempt).find(({ kind }) => kind === "calls");
  if (!file?.read) return null;
  const owner = ownership(attempt);
  const cited = findingsOf(view.subject, attempt).flatMap((finding) => finding.evidence);
  const isTarget = (line) => file.path === view.file && line.number === view.line;
  const isCited = (line) => cited.some((evidence) => evidence.file === file.path && evidence.line === line.number);
  const inTime = file.lines.filter((line) => isTarget(line) || (attempt && within(line, step ?? attempt)));
  const isWanted = (line) => settings.neighbours || owner(file, line) !== "foreign";
  const isOfKind = (line) => settings.reads || !line.routine;
  const lines = inTime.filter((line) => isTarget(line) || isCited(line) || (isWanted(line) && isOfKind(line)));
  const reads = inTime.filter((line) => line.routine && isWanted(line)).length;
  const foreign = inTime.filter((line) => owner(file, line) === "foreign" && isOfKind(line)).length;
  const render = (line) => callView(view, file, line, { cited: isCited(line), target: isTarget(line) });
  const absent = file.path === view.file && view.line && !lines.some(isTarget);
  return h(
    "section.arm",
    null,
    h(
      "div.bar",
      null,
      h("h3", null, "ARM calls"),
      h("span.quiet", null, step ? `During “${step.text}”` : lines.some(({ call }) => call.changes) && "Choose a write to see what it changed."),
      reads && checkbox("reads", settings.reads, counted(reads, "read"), (reads) => redraw({ reads })),
      foreign && checkbox("foreign-calls", settings.neighbours, `${foreign} of ${attempt.namespace ? "other " : ""}tests`, (neighbours) => redraw({ neighbours })),
    ),
    absent && h("p.absent", null, `Line ${view.line} is only in the `, rawLink(file.path, "raw file"), "."),
    scroller("calls", "ARM calls", lines.length ? paged(lines, render, lines.findIndex(isTarget)) : h("div.gap", null, "No write in that time.")),
    h("p.quiet.extent", null, rawLink(file.path), ` (${size(file.bytes)}). This page holds ${file.lines.length.toLocaleString("en")} of its ${counted(file.read, "call")}`, file.cut && ", cut to keep the page small", "."),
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
