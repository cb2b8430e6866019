// All about one test or cluster, the cause first.

function statusView(status) {
  return h(`span.status.${status}`, null, status.replace("-", " "));
}

function overviewView(view) {
  const { subject, attempt } = view;
  const cluster = subject.cluster ?? run.clusters.find(({ name }) => name === attempt?.cluster);
  const failures = attempt?.failures ?? [];
  const explained = findingsOf(subject, attempt).length > 0;
  const message = subject.attempts.some((one) => one.failures.some((failure) => failure.message === subject.message)) ? null : subject.message;
  const about = subject.cluster
    ? [`flavor ${cluster.flavor}`, `resource group ${cluster.resource_group}`, cluster.end]
    : [attempt && `cluster ${attempt.cluster}`, attempt && `namespace ${attempt.namespace}`, attempt?.armReads && counted(attempt.armReads, "ARM read")];
  const attemptLink = (one, index) =>
    h(
      "a.chip",
      { href: fragmentOf({ subject, attempt: one }), "aria-current": one === attempt, "data-focus": `attempt-${index}` },
      `Attempt ${index + 1}${one.failures.length ? ", failed" : ""}`,
      h("b", null, duration(one.to - one.from)),
    );
  return [
    h("h2", null, statusView(subject.status), subject.name),
    h("p.quiet.about", null, [attempt && duration(subject.ms), cluster?.provider, ...about].filter(Boolean).join(" · ")),
    subject.attempts.length > 1 && h("div.chips.attempts", null, subject.attempts.map(attemptLink)),
    findingsView(view),
    message && facts(["Verdict", reasonView(message, failures)]),
    failures.map((failure) => failureView(failure, explained)),
    facts(
      ["Not checked", attempt?.skippedChecks.map((check) => h("div", null, check))],
      ["Images", subject.cluster?.images.map((image) => h("div", null, h("code", null, image)))],
      ["Rerun", subject.rerun && command(subject.rerun)],
    ),
  ];
}

/** A verdict's reason, less the error that stands below it anyway. */
function reasonView(message, failures) {
  return h("div.reason", null, failures.reduce((rest, failure) => rest.replace(failure.message, ""), message).trim());
}
