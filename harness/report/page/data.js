// The run, arranged for the page. Tests and clusters are both subjects, and each has attempts.

const data = JSON.parse(document.getElementById("data").textContent);
const run = data.results;
const runEnd = Date.parse(run.started) + run.duration_s * 1000;

const LEVELS = ["info", "warning", "error"];
const STATUSES = ["failed", "blocked", "flaky", "known-failure", "passed", "skipped", "cluster"];

const files = data.files.map((file) => {
  const path = file.path.split("/");
  const owner = path[1] !== "bootstrap" ? path[1] : path[2] === "resources" ? path[3] : null;
  // Events have whole seconds. Placed at the end of theirs, they never precede their cause.
  const blur = file.kind === "events" ? 999 : 0;
  const lines = file.lines.map(([number, time, level, text], index) => ({
    number,
    earliest: time,
    time: time === null ? null : time + blur,
    level: LEVELS[level],
    text,
    missingBefore: number - 1 - (file.lines[index - 1]?.[0] ?? 0),
  }));
  joinEntries(lines);
  return { ...file, owner, lines, label: labelOf(path, file.kind) };
});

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

function attemptOf({ cluster, namespace, started, ended, steps, skipped_checks, arm_reads }, failures) {
  const [from, to] = [Date.parse(started), ended ? Date.parse(ended) : runEnd];
  const times = [...steps.map((step) => Date.parse(step.time)), to];
  const failedAt = Date.parse(data.failed_at[failures[0]?.evidence]);
  return {
    cluster,
    namespace,
    from,
    to,
    failures,
    failedAt,
    skippedChecks: skipped_checks ?? [],
    armReads: arm_reads,
    steps: steps.map(({ text }, index) => {
      const [from, to] = [times[index], times[index + 1]];
      // A cluster's steps are stages that it reached, so none of them failed.
      const failed = Boolean(namespace) && from <= failedAt && (failedAt < to || index === steps.length - 1);
      return { text, from, to, failed };
    }),
  };
}

const subjects = [
  ...run.clusters.map((cluster) => {
    const life = { cluster: cluster.name, started: cluster.steps[0]?.time ?? run.started, ended: cluster.ended, steps: cluster.steps };
    const attempt = attemptOf(life, cluster.failures);
    return {
      name: `cluster ${cluster.name}`,
      status: cluster.failures.length ? "failed" : "cluster",
      ms: attempt.to - attempt.from,
      message: cluster.failures[0]?.message,
      findings: cluster.failures.flatMap((failure) => failure.findings),
      attempts: [attempt],
      cluster,
    };
  }),
  ...run.tests.map((test) => ({
    ...test,
    ms: test.duration_s * 1000,
    attempts: test.attempts.map((attempt) => attemptOf(attempt, attempt.failure ? [attempt.failure] : [])),
  })),
].sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));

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
  return (file, { entry: { text } }) => {
    if (file.owner === null) return text.includes(attempt.cluster) ? "own" : "foreign";
    if (!attempt.namespace) return "shared";
    if (text.includes(attempt.namespace)) return "own";
    return neighbours.some((namespace) => text.includes(namespace)) ? "foreign" : "shared";
  };
}

/** What the URL's fragment chooses: `test`, `attempt`, `step`, `file` and `line`. */
function chosen() {
  const fragment = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const subject = subjects.find(({ name }) => name === fragment.test) ?? subjects[0];
  const attempt = subject && (subject.attempts[fragment.attempt - 1] ?? tellingAttempt(subject));
  return { subject, attempt, step: attempt?.steps[fragment.step - 1], file: fragment.file, line: Number(fragment.line) };
}

function fragmentOf({ subject, attempt, step, file, line }) {
  const parts = {
    test: subject.name,
    attempt: subject.attempts.length > 1 && subject.attempts.indexOf(attempt) + 1,
    step: step && attempt.steps.indexOf(step) + 1,
    file,
    line,
  };
  const query = new URLSearchParams(Object.entries(parts).filter(([, value]) => value));
  return `#${query}`.replaceAll("%3A", ":").replaceAll("%2F", "/");
}
