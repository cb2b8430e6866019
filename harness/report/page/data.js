// The run, arranged for the page. Tests and clusters are both subjects, and each has attempts.

const data = JSON.parse(document.getElementById("data").textContent);
const run = data.results;

const LEVELS = ["info", "warning", "error"];
/** The verdicts, of which `blocked` is told apart further, and the states of a cluster. */
const STATUSES = ["failed", "interrupted", "not-deleted", "blocked", "not-started", "flaky", "known-failure", "passed", "skipped", "cluster"];
/** What a test can be beside its verdict. */
const MARKS = {
  "skipped-a-check": (subject) => skippedChecksOf(subject).length > 0,
  "failed-in-some-runs": ({ history }) => history?.causes.length > 0,
};

const files = data.files.map((file) => {
  const path = file.path.split("/");
  const owner = path[1] !== "bootstrap" ? path[1] : path[2] === "resources" ? path[3] : null;
  // Events have whole seconds. Placed at the end of theirs, they never precede their cause.
  const blur = file.kind === "events" ? 999 : 0;
  const lines = file.calls?.map(lineOfCall) ?? file.lines.map(([number, time, level, text], index) => ({
    number,
    earliest: time,
    time: time === null ? null : time + blur,
    level: LEVELS[level],
    text,
    missingBefore: number - 1 - (file.lines[index - 1]?.[0] ?? 0),
  }));
  if (!file.calls) joinEntries(lines);
  return { ...file, owner, lines, label: labelOf(path, file.kind) };
});

/** A killed run went on after its last event, at least until the last thing that it recorded. */
const runEnd = files
  .filter(({ kind }) => !run.finished && (kind === "events" || kind === "calls"))
  .flatMap((file) => file.lines)
  .reduce((end, line) => Math.max(end, line.earliest), Date.parse(run.started) + run.duration_s * 1000);

/** Gives each line the `entry` that it is part of: a multi-line error may name its object anywhere. */
function joinEntries(lines) {
  const STARTS_ENTRY = /^([IWEF]\d{4} |\{"|\d{4}-|time="|\w{3} [ \d]\d )/;
  let entry;
  for (const line of lines) {
    if (entry && line.time !== null && line.time === entry.first.time && !line.missingBefore && !STARTS_ENTRY.test(line.text)) {
      entry.text += ` ${line.text.trim()}`;
    } else {
      entry = { first: line, text: line.text };
    }
    line.entry = entry;
  }
}

function labelOf(path, kind) {
  const name = path.at(-1).replace(/\.log$/, "");
  if (kind === "arm") return name === path[1] ? "ARM activity" : `ARM activity of ${name}`;
  if (kind === "events") return path[1] === "bootstrap" ? "management events" : "events";
  if (kind === "state") return path.slice(-2).join("/");
  if (path[1] === "bootstrap") return `${path[3]}/${name}`;
  return path[2] === "kube-system" ? name : `${path.at(-2).replace(`${path[1]}-`, "")}/${name}`;
}

/** `cutShort` says that the run stopped while it went on. */
function attemptOf({ cluster, namespace, started, ended, interrupted, steps, skipped_checks, arm_reads }, failures, cutShort) {
  const [from, to] = [Date.parse(started), ended ? Date.parse(ended) : runEnd];
  const times = [...steps.map((step) => Date.parse(step.time)), to];
  const failedAt = Date.parse(data.failed_at[failures[0]?.evidence]);
  const stoppedAt = interrupted ? Date.parse(interrupted) : to;
  const stuck = cutShort ? steps.findLastIndex((_, index) => times[index] < stoppedAt || (!interrupted && times[index] === stoppedAt)) : -1;
  return {
    cluster,
    namespace,
    from,
    to,
    open: !ended,
    failures,
    failedAt,
    skippedChecks: skipped_checks ?? [],
    armReads: arm_reads,
    steps: steps.map(({ text }, index) => {
      const [from, to, last] = [times[index], times[index + 1], index === steps.length - 1];
      // A cluster's steps are stages that it reached, so none of them failed.
      const failed = Boolean(namespace) && from <= failedAt && (failedAt < to || last);
      return { text, from, to, failed, stuck: index === stuck, open: last && !ended };
    }),
  };
}

function subjectOfCluster(cluster) {
  const life = { cluster: cluster.name, started: cluster.steps[0]?.time ?? run.started, ended: cluster.ended, steps: cluster.steps };
  const attempt = attemptOf(life, cluster.failures, !cluster.ended && cluster.steps.at(-1)?.text !== "ready");
  const standing = cluster.end === "leaked" || (!cluster.end && cluster.flavor !== "existing");
  return {
    name: `cluster ${cluster.name}`,
    status: cluster.failures.length ? "failed" : standing ? "not-deleted" : "cluster",
    message: cluster.failures[0]?.message,
    findings: cluster.failures.flatMap((failure) => failure.findings),
    attempts: [attempt],
    standing,
    cluster,
  };
}

function subjectOfTest(test) {
  const stopped = test.status === "blocked" && (run.errors.includes(test.message) || test.message === data.no_verdict);
  const last = test.attempts.at(-1);
  return {
    ...test,
    status: !stopped ? test.status : last ? "interrupted" : "not-started",
    bug: test.status === "known-failure" ? data.known_bugs[test.name] : null,
    attempts: test.attempts.map((attempt) => attemptOf(attempt, attempt.failure ? [attempt.failure] : [], stopped && attempt === last)),
  };
}

const subjects = [...run.clusters.map(subjectOfCluster), ...run.tests.map(subjectOfTest)].sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));

/** How long `spans` took together. One that never ended is known only to have lasted so long. */
function lasted(...spans) {
  const ms = spans.reduce((sum, { from, to }) => sum + to - from, 0);
  return !spans.at(-1).open ? duration(ms) : ms < 50 ? "no end" : `≥ ${duration(ms)}`;
}

function skippedChecksOf({ attempts }) {
  return [...new Set(attempts.flatMap((attempt) => attempt.skippedChecks))];
}

/** The cluster that a subject ran on, or whose failure kept it from running. */
function clusterOf(subject, attempt) {
  const blocks = ({ flavor, failures }) => subject.name.startsWith(`${flavor}::`) && failures.some(({ message }) => subject.message?.includes(message));
  return subjects.find(({ cluster }) => cluster && (attempt ? cluster.name === attempt.cluster : blocks(cluster)));
}

/** A finding's summary, less what a failed wait says around its last observation. */
function headline({ summary }) {
  return summary.replace(/(?:timed out|gave up) after .*? last seen: | events: \d{4}-.*?(\)?)$/gs, "$1");
}

/** The attempt that a reader wants first: the last that failed, or else the last. */
function tellingAttempt({ attempts }) {
  return attempts.findLast((attempt) => attempt.failures.length) ?? attempts.at(-1);
}

/** The findings of `attempt`. A blocked test has those of what blocked it. */
function findingsOf(subject, attempt) {
  const own = attempt?.failures.flatMap((failure) => failure.findings) ?? [];
  return attempt === tellingAttempt(subject) && subject.findings.length ? subject.findings : own;
}

function filesOf(attempt) {
  return files.filter((file) => file.owner === null || file.owner === attempt?.cluster);
}

function within(line, { from, to }) {
  return line.time !== null && line.time >= from && line.earliest <= to;
}

/** A line without its time and the other boilerplate at its start. */
function gist(text, withObject) {
  const event = /^\S+Z +(?:Normal|Warning) +(\S+) +([^/ ]*)\/[^/ ]*\/(\S*) +x\d+ +(.*)/s.exec(text);
  if (!event) return text.replace(/^[IWEF]\d{4} \S+ +\d+ |^\d{4}-\S+Z +/, "");
  const [, reason, kind, name, message] = event;
  return withObject ? `${reason}  ${kind} ${name}  ${message}` : message;
}

/** Says of a line whether it is the attempt's `own`, `foreign` to it, or `shared` by all. */
function ownership(attempt) {
  if (!attempt) return () => "shared";
  const neighbours = subjects
    .flatMap((subject) => subject.attempts)
    .filter((other) => other.cluster === attempt.cluster && other.namespace && other !== attempt)
    .map((other) => other.namespace);
  const test = subjects.find((subject) => subject.attempts.includes(attempt)).name;
  return (file, { call, entry: { text } }) => {
    if (call?.test) return call.test === test ? "own" : "foreign";
    if (file.owner === null) return text.includes(attempt.cluster) ? "own" : "foreign";
    if (!attempt.namespace) return "shared";
    if (text.includes(attempt.namespace)) return "own";
    return neighbours.some((namespace) => text.includes(namespace)) ? "foreign" : "shared";
  };
}
