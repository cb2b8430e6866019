// What broke, whose fault it is, and what to do.

const STAGES = {
  frontend: "Frontend",
  rule: "Rule",
  probe: "Probe",
  pool: "Pool",
  "ip-configuration": "IP configuration",
  "security-group": "Security group",
  endpoint: "Endpoint",
};

function findingsView(view) {
  const { bug } = view.subject;
  const findings = findingsOf(view.subject, view.attempt);
  const [first, ...others] = findings;
  if (!first && !bug) return null;
  const write = first?.evidence.find(({ file }) => files.some(({ kind, path }) => kind === "calls" && path === file));
  // The path below tells of the broken hop, which leaves the headline to who broke it.
  const broken = first?.path?.hops.find((hop) => !hop.ok);
  return h(
    "section.findings",
    { "aria-label": "Findings" },
    h(
      "p.cause",
      null,
      prose(bug ? bug.summary : write && broken ? headline(first).replace(`: ${broken.detail}`, ".") : headline(first)),
      write && [" ", h("a.write", { href: fragmentOf({ ...view, step: null, file: write.file, line: write.line }) }, "Show that write")],
    ),
    bug && h("p.bug.quiet", null, "The known failure ", h("b", null, bug.id), first && [". ", prose(headline(first))]),
    machinesView(findings, view),
    first && findingView(first, view),
    others.map((finding) => disclosure(["Also found: ", prose(headline(finding))], () => findingView(finding, view))),
  );
}

function machineOf(path) {
  return /\/(?:machines|machine-pools\/[^/]+)\/([^/]+)\/[^/]+$/.exec(path)?.[1];
}

/** The machines whose logs any finding cites, and what the first one's log says there. */
function machinesView(findings, view) {
  const [BEFORE, AFTER] = [2, 4];
  const all = findings.flatMap((finding) => finding.evidence).filter(({ file }) => machineOf(file));
  const cited = all.filter(({ file }, index) => all.findIndex((other) => machineOf(other.file) === machineOf(file)) === index);
  if (!cited.length) return null;
  const [{ file, line, text }] = cited;
  const around = files.find(({ path }) => path === file)?.lines.filter(({ number }) => number >= line - BEFORE && number <= line + AFTER) ?? [];
  const link = ({ file, line }) => h("a", { href: fragmentOf({ ...view, step: null, file, line }) }, machineOf(file));
  return h(
    "div.machines",
    null,
    facts(
      [cited.length > 1 ? "Machines" : "Machine", h("span.links", null, cited.map(link))],
      [file.split("/").at(-1), h("pre", null, around.length ? around.map((one) => h(one.number === line ? "b" : "span", null, `${one.text}\n`)) : text)],
    ),
  );
}

function findingView(finding, view) {
  const SHOWN = 2;
  const tag = (label, value) => value && h("span.tag", null, label, h("b", null, value));
  const evidence = finding.evidence.map((evidence) => evidenceView(evidence, view));
  const rest = evidence.splice(SHOWN);
  return [
    h(
      "p.tags",
      null,
      tag("blame ", finding.blame),
      tag("Azure code ", finding.code),
      tag("", finding.confidence === "guess" ? "a guess" : finding.confidence),
      h("span.quiet", null, finding.id, finding.count > 1 && `, seen ${finding.count} times`),
    ),
    finding.path && pathView(finding.path),
    facts(
      ["Next step", finding.next_step && prose(finding.next_step)],
      ["Unconfirmed", (finding.candidates ?? []).map((one) => h("div.candidate", null, prose(one.summary), command(one.command)))],
      ["Evidence", evidence.length && [evidence, rest.length && disclosure(`${rest.length} more`, () => rest)]],
    ),
  ];
}

function evidenceView({ file, line, text }, view) {
  const href = fragmentOf({ ...view, step: null, file, line });
  const call = files.find(({ kind, path }) => kind === "calls" && path === file)?.lines.find(({ number }) => number === line);
  return h("div.evidence", null, h("a", { href, title: file }, `${file.split("/").at(-1)}:${line}`), " ", h("code", { title: plain(text) }, call?.text ?? gist(text, false)));
}

function pathView({ hops }) {
  const broken = hops.find((hop) => !hop.ok);
  const station = ([stage, name]) => {
    const hop = hops.find((hop) => hop.stage === stage);
    const [state, mark] = !hop ? ["unreached", "not reached"] : hop.ok ? ["ok", "✓ passes"] : ["broken", "✕ broken"];
    return h(`li.${state}`, { title: hop?.detail }, h("b", null, name), h("span", null, mark));
  };
  const particulars = (hop) => [STAGES[hop.stage], [hop.detail, hop.resource && h("div.quiet", null, h("code", null, hop.resource))]];
  return h(
    "figure.path",
    { "aria-label": "The packet's path through the load balancer" },
    h("ol", null, Object.entries(STAGES).map(station)),
    h("figcaption", null, disclosure(broken ? [h("b", null, STAGES[broken.stage], ": "), broken.detail] : "Every hop passes", () => facts(...hops.map(particulars)))),
  );
}

/** The error as the test met it. Where a finding says more, only its first line shows at once. */
function failureView(failure, explained) {
  const state = files.filter((file) => file.path.startsWith(`${failure.evidence}/`));
  const whole = () => h("pre", null, failure.message);
  return h(
    "section.failure",
    { "aria-label": "Failure" },
    facts(
      ["Expected", failure.expected],
      ["Last seen", failure.last_seen && h("pre.brief", null, failure.last_seen)],
      ["Error", explained ? disclosure(h("code", null, failure.message.split("\n")[0]), whole) : whole()],
      ["State", state.length && h("span.links", null, state.map((file) => rawLink(file.path, file.path.split("/").at(-1))))],
    ),
  );
}
