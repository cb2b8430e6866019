// What the reader has chosen: the URL's fragment says what is shown, and the settings how.

/** They last from one test to the next. The browser keeps them with the address, and so over a reload. */
const settings = { search: "", kinds: [], logSearch: "", fold: true, neighbours: false, reads: false, theme: "", ...history.state };

function set(changes) {
  history.replaceState(Object.assign(settings, changes), "");
}

/** What the fragment chooses: `test`, `attempt`, `step`, `file` and `line`. `lacking` tells what of it this run does not have. */
function chosen() {
  const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const subject = asked.test ? subjects.find(({ name }) => name === asked.test) : subjects[0];
  if (!subject) return { lacking: [asked.test ? `This run has no test or cluster “${asked.test}”.` : "This run selected no test."] };
  const attempt = subject.attempts[asked.attempt - 1] ?? tellingAttempt(subject);
  const step = attempt?.steps[asked.step - 1];
  const file = files.find(({ path }) => path === asked.file);
  const line = Number(asked.line);
  const hasLine = Number.isInteger(line) && line > 0 && !(file?.read && !file.unread && line > file.read);
  const quoted = findingsOf(subject, attempt).flatMap((finding) => finding.evidence).find((evidence) => evidence.file === asked.file && evidence.line === line);
  const lacking = [
    asked.attempt && !subject.attempts[asked.attempt - 1] && `This test has no attempt ${asked.attempt}.`,
    asked.step && !step && `This attempt has no step ${asked.step}.`,
    asked.file && !file && `${data.unlisted ? "This page does not list the" : "This run has no"} file ${asked.file}.${quoted ? ` The finding quotes: ${quoted.text}` : ""}`,
    file && asked.line && !hasLine && `${asked.file} has no line ${asked.line}.`,
  ];
  return { subject, attempt, step, file: file?.path, line: file && hasLine ? line : null, lacking: lacking.filter(Boolean) };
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
