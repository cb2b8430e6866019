// Steps, Kubernetes events, ARM operations and controller errors on one clock.

const LANES = { events: ["Kubernetes events", "event"], calls: ["ARM writes", "ARM"], arm: ["ARM operations", "ARM"], log: ["Controller errors", "log"] };

/** The record of the calls says more than the activity log, which stands in for it. */
function lanesOf(attempt) {
  const hasCalls = filesOf(attempt).some((file) => file.kind === "calls");
  return Object.keys(LANES).filter((kind) => kind !== (hasCalls ? "arm" : "calls"));
}

function timelineView(view) {
  const { attempt, step } = view;
  const [owner, lanes] = [ownership(attempt), lanesOf(attempt)];
  const writes = callsOf(view)
    .filter(({ line }) => within(line, attempt) && !line.routine)
    .map(({ file, line }) => ({ file, line, time: line.time }));
  const logged = filesOf(attempt)
    .filter((file) => lanes.includes(file.kind) && file.kind !== "calls")
    .flatMap((file) => {
      const shown = (line) => within(line, attempt) && (file.kind !== "log" || (line.level === "error" && line.entry.first === line));
      const lines = file.lines.filter(shown);
      // A warning in the second of the failure came before it, and so did the events before that warning.
      const last = lines.findLastIndex((line) => line.level === "warning" && line.earliest <= attempt.failedAt);
      const time = (line, index) => (index <= last ? Math.min(line.time, attempt.failedAt) : line.time);
      return lines.map((line, index) => ({ file, line, time: time(line, index) }));
    });
  const all = [...writes, ...logged].map((item) => ({ ...item, foreign: owner(item.file, item.line) === "foreign" }));
  const foreign = all.filter((item) => item.foreign).length;
  const items = all.filter((item) => settings.neighbours || !item.foreign);
  return h(
    "section.timeline",
    null,
    h(
      "div.bar",
      null,
      h("h3", null, "Timeline"),
      h("span.quiet", null, `${clock(attempt.from, false)} to ${clock(attempt.to, false)} UTC. `, !step && "Choose a step to narrow all below to its time."),
      step && h("a", { href: fragmentOf({ ...view, step: null, line: null }), "data-focus": "whole" }, "Show all steps"),
      foreign && checkbox("neighbours", settings.neighbours, `${foreign} from ${attempt.namespace ? "other tests" : "tests and other clusters"}`, (neighbours) => redraw({ neighbours })),
    ),
    chartView(view, items),
    happeningsView(view, items),
  );
}

function toneOf(step) {
  return step.failed ? ".failed" : step.stuck ? ".stuck" : "";
}

function chartView(view, items) {
  const { attempt } = view;
  const percent = (time) => Math.min(100, Math.max(0, (100 * (time - attempt.from)) / (attempt.to - attempt.from || 1)));
  const extent = ({ from, to }) => ({ left: `${percent(from)}%`, width: `${percent(to) - percent(from)}%` });
  const stepRow = (step, index) => {
    const current = step === view.step;
    return h(
      `a.row.step${toneOf(step)}`,
      { href: fragmentOf({ ...view, step: current ? null : step, line: null }), "aria-current": current, "data-focus": `step-${index}`, title: step.text },
      h("span.label", null, step.failed ? "✕ " : step.stuck && "Stopped here: ", breakable(step.text)),
      h("span.amount", null, lasted(step)),
      h("span.track", null, h("i.span", { style: extent(step) })),
    );
  };
  const lane = (kind) => {
    const own = items.filter((item) => item.file.kind === kind);
    const sources = filesOf(attempt).filter((file) => file.kind === kind);
    const caveat = !sources.length ? " (not collected)" : sources.some((file) => file.cut || file.unread) && " (in part)";
    // One mark for each place and level, however many lines fall there.
    const marks = new Map(own.map(({ time, line }) => [`${Math.round(percent(time) * 3)} ${line.level}`, [time, line.level]]));
    return h(
      "div.row.lane",
      null,
      h("span.label", null, LANES[kind][0], caveat),
      h("span.amount", null, sources.length && String(own.length)),
      h(
        "span.track",
        null,
        view.step && h("i.window", { style: extent(view.step) }),
        [...marks.values()].map(([time, level]) => h(`i.mark.${level}`, { style: { left: `${percent(time)}%` } })),
      ),
    );
  };
  return h("div.chart", null, attempt.steps.map(stepRow), data.logs === "embedded" && lanesOf(attempt).map(lane));
}

function happeningsView(view, items) {
  const steps = (view.step ? [view.step] : view.attempt.steps).map((step) => ({ step, time: step.from }));
  const ordered = [...steps, ...items.filter((item) => within(item.line, view.step ?? view.attempt))].sort((a, b) => a.time - b.time);
  const [rows, inStep] = [[], new Map()];
  for (const item of ordered) {
    const text = item.step?.text ?? gist(item.line.entry.text.slice(0, 1000), true);
    if (item.step) inStep.clear();
    if (inStep.has(text)) inStep.get(text).count += 1;
    else rows.push(inStep.set(text, { ...item, text, count: 1 }).get(text));
  }
  const render = ({ step, file, line, text, count }) =>
    step
      ? h(`div.happening.heading${toneOf(step)}`, null, h("time", null, clock(step.from)), h("span.source", null, "step"), h("span.text", null, text))
      : h(
          `a.happening.${line.level}`,
          { href: fragmentOf({ ...view, file: file.path, line: line.number }), title: file.path, tabindex: -1 },
          h("time", null, clock(line.earliest, file.kind !== "events")),
          h("span.source", null, LANES[file.kind][1]),
          h("span.text", null, count > 1 && h("b", null, `${count}× `), text),
        );
  const failed = Math.max(0, rows.findIndex((row) => row.step && toneOf(row.step)));
  return items.length && scroller("happenings", "What happened, in order", paged(rows, render, failed));
}
