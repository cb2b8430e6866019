// All about one test or cluster, the cause first.

function statusView(status) {
  return h(`span.status.${status}`, null, status.replaceAll("-", " "));
}

function overviewView(view) {
  const { subject, attempt } = view;
  const home = clusterOf(subject, attempt);
  const [cluster, homeLink] = [home?.cluster, home && h("a", { href: fragmentOf({ subject: home }) }, home.name)];
  const failures = attempt?.failures ?? [];
  const explained = findingsOf(subject, attempt).length > 0;
  const message = subject.bug || subject.attempts.some((one) => one.failures.some((failure) => failure.message === subject.message)) ? null : subject.message;
  const about = subject.cluster
    ? [`flavor ${cluster.flavor}`, `resource group ${cluster.resource_group}`, cluster.end]
    : [attempt && (homeLink ?? `cluster ${attempt.cluster}`), attempt && `namespace ${attempt.namespace}`, attempt?.armReads && counted(attempt.armReads, "ARM read")];
  const attemptLink = (one, index) =>
    h(
      "a.chip",
      { href: fragmentOf({ subject, attempt: one }), "aria-current": one === attempt, "data-focus": `attempt-${index}` },
      `Attempt ${index + 1}${one.failures.length ? ", failed" : ""}`,
      h("b", null, lasted(one)),
    );
  const stuck = attempt?.steps.find((step) => step.stuck);
  const parts = [attempt && lasted(...subject.attempts), cluster?.provider, ...about].filter(Boolean);
  return [
    h("h2", null, statusView(subject.status), h("span", null, breakable(subject.name))),
    h("p.quiet.about", null, parts.map((part, index) => [index && " · ", part])),
    !attempt && home && h("p.banner.blocked", null, "It did not run, because ", homeLink, " did not come up."),
    stuck && h("p.banner.stuck", null, `The run stopped ${subject.cluster ? "after the stage" : "in the step"} `, h("a", { href: fragmentOf({ ...view, step: stuck }) }, stuck.text), "."),
    subject.standing && h("p.banner.not-deleted", null, "This cluster was not deleted. ", prose(whatRemains())),
    subject.attempts.length > 1 && h("div.chips.attempts", null, subject.attempts.map(attemptLink)),
    findingsView(view),
    message && facts(["Verdict", reasonView(message, failures)]),
    failures.map((failure) => failureView(failure, explained)),
    facts(
      ["Not checked", attempt?.skippedChecks.map((check) => h("div.unchecked", null, check))],
      ["History", subject.history && historyView(subject.history)],
      ["Images", subject.cluster?.images.map((image) => h("div", null, h("code", null, image)))],
      ["Rerun", subject.rerun && command(subject.rerun)],
    ),
  ];
}

/** A verdict's reason, less the error that stands below it anyway. */
function reasonView(message, failures) {
  return h("div.reason", null, failures.reduce((rest, failure) => rest.replace(failure.message, ""), message).trim());
}

function whatRemains() {
  if (run.target === "lab") return "Nothing outlives the lab.";
  return "Once the run is over, `kubetrial sweep` finds what is left in Azure.";
}

function failedRuns({ causes }) {
  return causes.reduce((sum, cause) => sum + cause.runs.length, 0);
}

function historyView(history) {
  const row = ({ id, summary, runs }) => disclosure([h("b", null, `${runs.length} × ${id}: `), prose(summary)], () => runs.join(", "));
  return h("div.history", null, `Failed in ${failedRuns(history)} of ${counted(history.runs, "run")}.`, history.causes.map(row));
}
