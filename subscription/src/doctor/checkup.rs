//! What the checks found.

use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    Credential,
    Permissions,
    CapzIdentity,
    VmIdentity,
    Sizes,
    Quota,
    Release,
    Support,
    Template,
    Group,
    Management,
    Cluster,
    Folders,
}

/// A run can go on without these.
const IGNORABLE: [Check; 6] = [
    Check::Permissions,
    Check::CapzIdentity,
    Check::VmIdentity,
    Check::Sizes,
    Check::Quota,
    Check::Support,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Passed,
    /// Passed, with an answer that a run's report should hold.
    Noted,
    Warning,
    Ignored,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Finding {
    check: Check,
    level: Level,
    text: String,
    /// The commands that mend it.
    fixes: Vec<String>,
}

impl Check {
    fn name(self) -> &'static str {
        match self {
            Self::Credential => "credential",
            Self::Permissions => "permissions",
            Self::CapzIdentity => "capz-identity",
            Self::VmIdentity => "vm-identity",
            Self::Sizes => "sizes",
            Self::Quota => "quota",
            Self::Release => "release",
            Self::Support => "release-support",
            Self::Template => "template",
            Self::Group => "group",
            Self::Management => "management",
            Self::Cluster => "cluster",
            Self::Folders => "folders",
        }
    }

    /// Reads `quota,sizes`.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        let named = |name: &str| {
            let found = IGNORABLE
                .into_iter()
                .find(|check| check.name() == name.trim());
            found.ok_or_else(|| {
                format!(
                    "`{name}` is none of {}",
                    IGNORABLE.map(Self::name).join(", ")
                )
            })
        };
        text.split(',').map(named).collect()
    }

    fn found(self, level: Level, text: impl Display) -> Finding {
        Finding {
            check: self,
            level,
            text: text.to_string(),
            fixes: Vec::new(),
        }
    }

    pub fn passed(self, text: impl Display) -> Finding {
        self.found(Level::Passed, text)
    }

    pub fn noted(self, text: impl Display) -> Finding {
        self.found(Level::Noted, text)
    }

    pub fn warning(self, text: impl Display) -> Finding {
        self.found(Level::Warning, text)
    }

    pub fn unchecked(self, cause: impl Display) -> Finding {
        self.warning(format!("not checked: {cause}"))
    }

    pub fn failed(self, text: impl Display) -> Finding {
        self.found(Level::Failed, text)
    }
}

impl Finding {
    #[must_use]
    pub fn fix(mut self, command: impl Display) -> Self {
        self.fixes.push(command.to_string());
        self
    }

    pub fn is_failure(&self) -> bool {
        self.level == Level::Failed
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            self.check.name(),
            self.text.replace('\n', "\n        ")
        )?;
        if self.level == Level::Ignored {
            return write!(f, " (ignored, by KUBETRIAL_IGNORE_CHECKS)");
        }
        self.fixes
            .iter()
            .try_for_each(|command| write!(f, "\n          {command}"))
    }
}

/// The results of `doctor`, a line for each.
#[derive(Default)]
pub struct Checkup {
    findings: Vec<Finding>,
    /// The clusters, VMs and cores that the plan takes.
    pub(super) totals: Option<String>,
}

impl Checkup {
    pub(super) fn add(&mut self, findings: impl IntoIterator<Item = Finding>, ignored: &[Check]) {
        for mut finding in findings {
            if finding.is_failure() && ignored.contains(&finding.check) {
                finding.level = Level::Ignored;
            }
            if !self.findings.contains(&finding) {
                self.findings.push(finding);
            }
        }
    }

    /// Whether a check failed.
    pub fn is_red(&self) -> bool {
        self.findings.iter().any(Finding::is_failure)
    }

    /// What a run should tell its reader.
    pub(crate) fn notices(&self) -> impl Iterator<Item = String> {
        let telling = self
            .findings
            .iter()
            .filter(|finding| !matches!(finding.level, Level::Passed | Level::Failed));
        self.totals
            .clone()
            .into_iter()
            .chain(telling.map(Finding::to_string))
    }

    /// An error that quotes the failed checks, if there are any.
    pub(crate) fn verdict(&self) -> kubetrial_harness::Result {
        let failures = self.findings.iter().filter(|finding| finding.is_failure());
        let failures: String = failures.map(|finding| format!("\n  {finding}")).collect();
        kubetrial_harness::ensure!(
            failures.is_empty(),
            "nothing was created, because these checks failed:{failures}"
        );
        Ok(())
    }
}

impl Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            let word = match finding.level {
                Level::Passed | Level::Noted => "ok",
                Level::Warning | Level::Ignored => "warning",
                Level::Failed => "FAILED",
            };
            writeln!(f, "{word:<8}{finding}")?;
        }
        self.totals
            .iter()
            .try_for_each(|totals| writeln!(f, "\n{totals}"))
    }
}
