//! A comparison as text for a terminal, and as Markdown for a pull request.

use std::fmt::Write;

use super::calls::CallCount;
use super::{Comparison, Difference, Outcome, Side};
use crate::harmless;

/// GitHub refuses a comment of more than 65,536 characters.
const MARKDOWN_BYTES: usize = 60_000;

impl Comparison {
    /// For a terminal.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (letter, side) in [("A", &self.a), ("B", &self.b)] {
            let _ = writeln!(text, "{letter}  {}: {}", side.folder, side.about());
        }
        for note in &self.notes {
            let _ = writeln!(text, "note: {note}");
        }
        for difference in &self.differences {
            let _ = writeln!(text, "\n{}", difference.test);
            for (letter, outcome) in difference.verdicts() {
                let _ = writeln!(text, "  {letter}  {outcome}");
            }
            if !difference.calls.is_empty() {
                let _ = writeln!(text, "  {:>5} {:>5}  calls to ARM", "A", "B");
            }
            for CallCount { kind, a, b } in &difference.calls {
                let _ = writeln!(text, "  {a:>5} {b:>5}  {kind}");
            }
        }
        harmless(&format!("{text}\n{}\n", self.conclusion()))
    }

    /// For a comment on a pull request.
    pub fn markdown(&self) -> String {
        let mut text = format!("### {}\n\n", self.conclusion());
        for (letter, side) in [("A", &self.a), ("B", &self.b)] {
            let (folder, about) = (escaped(&side.folder), escaped(&side.about()));
            let _ = writeln!(text, "- **{letter}**: {folder}: {about}");
        }
        for note in &self.notes {
            let _ = writeln!(text, "- {note}");
        }
        for (index, difference) in self.differences.iter().enumerate() {
            let section = difference.markdown();
            if text.len() + section.len() > MARKDOWN_BYTES {
                let rest = self.differences.len() - index;
                let _ = writeln!(text, "\n{rest} more do not fit in a comment.");
                break;
            }
            text += &section;
        }
        harmless(&text)
    }

    fn conclusion(&self) -> String {
        let alike = match self.alike {
            1 => "1 test is alike".to_owned(),
            count => format!("{count} tests are alike"),
        };
        match self.differences.len() {
            0 => format!("No difference; {alike}."),
            1 => format!("1 difference; {alike}."),
            count => format!("{count} differences; {alike}."),
        }
    }
}

impl Side {
    fn about(&self) -> String {
        match self.providers.join(", ").as_str() {
            "" => format!("no provider came up, target {}", self.target),
            providers => format!("{providers}, target {}", self.target),
        }
    }
}

impl Difference {
    /// Each run's verdict and cause. Nothing if they are the same.
    fn verdicts(&self) -> Vec<(&'static str, String)> {
        let words = |outcome: &Option<Outcome>| match outcome {
            None => "not in this run".to_owned(),
            Some(Outcome { status, cause }) => match cause {
                Some(cause) => format!("{status}, {cause}"),
                None => status.to_string(),
            },
        };
        if self.a == self.b {
            return Vec::new();
        }
        vec![("A", words(&self.a)), ("B", words(&self.b))]
    }

    fn markdown(&self) -> String {
        let mut text = format!("\n#### {}\n\n", escaped(&self.test));
        for (letter, outcome) in self.verdicts() {
            let _ = writeln!(text, "- **{letter}**: {}", escaped(&outcome));
        }
        if !self.calls.is_empty() {
            text = format!(
                "{}\n\n| Calls to ARM | A | B |\n|---|--:|--:|\n",
                text.trim_end()
            );
        }
        for CallCount { kind, a, b } in &self.calls {
            let _ = writeln!(text, "| {} | {a} | {b} |", escaped(&kind.to_string()));
        }
        text
    }
}

/// Text from a log must not become markup, nor mention anyone.
fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for letter in text.chars() {
        match letter {
            '\n' => shown.push(' '),
            '@' => shown += "@\u{200b}",
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#' => {
                shown.extend(['\\', letter]);
            }
            _ => shown.push(letter),
        }
    }
    shown
}
