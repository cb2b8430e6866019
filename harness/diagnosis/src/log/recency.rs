//! Tells an error that a log ends on from one that it has left behind.

use super::Form;

/// A log of at most this many lines is an excerpt, which somebody chose for what it shows.
pub(super) const EXCERPT: u64 = 40;
/// In a log of at most this many lines, every error that is not routine counts.
const SHORT: u64 = 300;
/// The lines that are a longer log's end.
const END: u64 = 30;
/// The lines in which a program says why it ends, or a list of events has its latest.
const LAST_WORDS: u64 = 5;

/// Where in a log an error was last seen.
#[derive(Default)]
pub(super) struct Recency {
    /// The last lines of its last three entries, the latest first.
    lines: [Option<u64>; 3],
    form: Option<Form>,
    stands: bool,
}

impl Recency {
    /// `line` is `None` for what comes from no log.
    pub fn see(&mut self, line: Option<u64>, form: Option<Form>) {
        self.lines = [line, self.lines[0], self.lines[1]];
        self.form = form;
        self.stands |= line.is_none() || form.is_some_and(Form::stands);
    }

    pub fn stands(&self) -> bool {
        self.stands
    }

    pub fn last(&self) -> u64 {
        self.lines[0].unwrap_or(0)
    }

    /// Whether a log of `length` lines has not left the error behind. Healthy clusters log a
    /// `routine` one too.
    pub fn is_current(&self, length: u64, routine: bool) -> bool {
        let within = |repeat: usize, lines| {
            self.lines[repeat].is_some_and(|line| line.saturating_add(lines) > length)
        };
        match self.form {
            _ if self.stands => true,
            Some(Form::WarningEvent | Form::Crash) if routine => within(0, LAST_WORDS),
            _ if routine => length <= EXCERPT || within(2, END),
            Some(Form::Crash) => true,
            Some(Form::Aside) => length <= EXCERPT && within(0, LAST_WORDS),
            Some(Form::Mention) => length <= EXCERPT || within(0, LAST_WORDS),
            _ => {
                length <= SHORT
                    || within(0, END)
                    || self.lines[2].is_some() && within(0, length / 10)
            }
        }
    }
}
