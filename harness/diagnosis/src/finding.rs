//! What a diagnosis says.

use std::fmt;

use kubetrial_model::path::Trace;
use serde::{Deserialize, Serialize};

use crate::azure_error::shorten;
use crate::log::line;

/// What a log or a folder shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Explanation {
    /// The likeliest cause first. A healthy log has none.
    pub findings: Vec<Finding>,
    /// What else the reader should know, such as that the log is cut short.
    pub notes: Vec<String>,
}

/// One cause of a failure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// A stable name for this kind of cause.
    pub id: String,
    /// Whose fault it is.
    pub blame: Blame,
    /// The most specific Azure error code.
    pub code: Option<String>,
    /// The cause in plain words.
    pub summary: String,
    /// What to do about it.
    #[serde(default)]
    pub next_step: String,
    /// How sure the diagnosis is.
    #[serde(default)]
    pub confidence: Confidence,
    /// How many log entries showed it.
    #[serde(default)]
    pub count: u64,
    /// The first lines that show it.
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// Unconfirmed causes between which the evidence does not decide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// The way of the packet that did not arrive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<Trace>,
}

/// The party at fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blame {
    /// The Azure cloud provider.
    CloudProvider,
    /// Cluster API Provider Azure.
    Capz,
    /// Azure itself.
    Azure,
    /// A limit of the subscription.
    Quota,
    /// The template, the credentials or other settings.
    Config,
    /// The evidence does not say.
    #[default]
    Unknown,
}

/// How sure a finding is, surest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    /// Collected state bears it out, or the error admits no other reading.
    Confirmed,
    /// The error is known, and this is its usual cause.
    #[default]
    Likely,
    /// Nothing better was found.
    Guess,
}

/// A line that supports a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// The file, relative to the artifacts folder if there is one.
    pub file: String,
    /// The line, counted from 1.
    pub line: u64,
    /// The line's text, or the part of a long line that matters.
    pub text: String,
}

/// A possible cause that is not confirmed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Candidate {
    /// The cause, and what the command shows if it is the true one.
    pub summary: String,
    /// The command that decides.
    pub command: String,
}

impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CloudProvider => "cloud-provider",
            Self::Capz => "capz",
            Self::Azure => "azure",
            Self::Quota => "quota",
            Self::Config => "config",
            Self::Unknown => "unknown",
        })
    }
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Confirmed => "confirmed",
            Self::Likely => "likely",
            Self::Guess => "a guess",
        })
    }
}

/// Several lines for a terminal, the summary first, with no newline at the end.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut verdict = format!("{} ({}, {}", self.blame, self.confidence, self.id);
        if self.count > 1 {
            verdict += &format!(", seen {} times", self.count);
        }
        let mut rows = vec![("blame", verdict + ")")];
        rows.extend(self.code.clone().map(|code| ("code", code)));
        for hop in self.path.iter().flat_map(|trace| &trace.hops) {
            let mark = if hop.ok { "ok    " } else { "BROKEN" };
            rows.push(("path", format!("{mark} {}: {}", hop.stage, hop.detail)));
        }
        for candidate in &self.candidates {
            rows.push(("unconfirmed", candidate.summary.clone()));
            rows.push(("", format!("$ {}", candidate.command)));
        }
        for Evidence { file, line, text } in &self.evidence {
            rows.push(("evidence", format!("{file}:{line}: {text}")));
        }
        rows.push(("next step", self.next_step.clone()));
        f.write_str(&harmless(&self.summary))?;
        rows.iter()
            .try_for_each(|(label, text)| write!(f, "\n  {label:<12}{}", harmless(text)))
    }
}

/// The findings and then the notes, for a terminal, with a newline at the end.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let findings: Vec<String> = self.findings.iter().map(Finding::to_string).collect();
        if findings.is_empty() {
            writeln!(f, "No finding.")?;
        } else {
            writeln!(f, "{}", findings.join("\n\n"))?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "note: {}", harmless(note)))
    }
}

/// Spells out the characters with which a log could move the cursor or reorder the line.
pub fn harmless(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\t' | '\n' => shown.push(' '),
            c if c.is_control()
                || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                shown.extend(c.escape_default())
            }
            c => shown.push(c),
        }
    }
    shown
}

/// Adds `finding` to the list, or its count and evidence to an entry that says the same.
pub(crate) fn fold_into(findings: &mut Vec<Finding>, finding: Finding) {
    let same = |other: &&mut Finding| {
        (&other.id, &other.code, &other.summary) == (&finding.id, &finding.code, &finding.summary)
    };
    match findings.iter_mut().find(same) {
        Some(known) => known.absorb(finding),
        None => findings.push(finding),
    }
}

impl Finding {
    /// The guess for a failure of which only its `message` is known.
    pub fn unexplained(message: &str) -> Self {
        Self {
            id: "unexplained".to_owned(),
            summary: shorten(&line::flatten(message.as_bytes())),
            next_step:
                "No signature knows this failure. Read the logs for its time in report.html."
                    .to_owned(),
            confidence: Confidence::Guess,
            count: 1,
            ..Self::default()
        }
    }

    pub(crate) fn absorb(&mut self, other: Finding) {
        const MAX_EVIDENCE: usize = 8;
        self.count += other.count;
        for evidence in other.evidence {
            if self.evidence.len() < MAX_EVIDENCE && !self.evidence.contains(&evidence) {
                self.evidence.push(evidence);
            }
        }
    }
}
