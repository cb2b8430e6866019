//! Tells a log line's time and level. This runs for every line of a gigabyte, so it uses no regex.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use memchr::memmem::Finder;

const MONTHS: [&[u8]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];

/// A number from here on counts milliseconds; as seconds it would lie in the year 5138.
const MILLISECONDS_FROM: f64 = 1e11;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Level {
    #[default]
    Info,
    Warning,
    Error,
}

/// Reads the lines of one file in order. A line without a time continues the one before it.
pub(super) struct Stamps {
    /// klog and the journal name no year, so theirs is the one that lies nearest to this.
    near: Timestamp,
    /// The last time that was worked out, up to its seconds: as written, and in Unix milliseconds.
    second: (Vec<u8>, Option<i64>),
    last: (Option<i64>, Level),
    time_keys: [Finder<'static>; 3],
    json_errors: [Finder<'static>; 3],
    plain_errors: [Finder<'static>; 3],
}

impl Stamps {
    pub fn new(near: Timestamp) -> Self {
        Self {
            near,
            second: (Vec::new(), None),
            last: (None, Level::Info),
            time_keys: [r#""eventTimestamp":"#, r#""ts":"#, r#""time":"#].map(Finder::new),
            json_errors: [r#""level":"Error""#, r#""level":"error""#, r#""err":"#].map(Finder::new),
            plain_errors: ["level=error", "[ERROR]", "]: E"].map(Finder::new),
        }
    }

    /// The time in Unix milliseconds, and the level.
    pub fn of(&mut self, line: &[u8]) -> (Option<i64>, Level) {
        let (time, level) = match line {
            [
                letter @ (b'I' | b'W' | b'E' | b'F'),
                b'0' | b'1',
                _,
                _,
                _,
                b' ',
                _,
                _,
                b':',
                ..,
            ] => {
                let level = match letter {
                    b'I' => Level::Info,
                    b'W' => Level::Warning,
                    _ => Level::Error,
                };
                (
                    self.yearless(line, 1..14, |text| {
                        Some((number(text.get(..2)?)?, text.get(2..)?))
                    }),
                    level,
                )
            }
            [b'{', ..] => (
                self.of_json(line),
                error_if(self.json_errors.iter().any(|key| key.find(line).is_some())),
            ),
            [b' ' | b'\t', ..] | [] => return self.last,
            [_, _, _, b' ', _, _, b' ', _, _, b':', ..] => {
                let time = self.yearless(line, 0..15, |text| {
                    let month = MONTHS.iter().position(|month| text.starts_with(month))?;
                    Some((i8::try_from(month).ok()? + 1, text.get(4..)?))
                });
                (time, self.plain_level(line))
            }
            _ => (
                dated(line.strip_prefix(b"time=\"").unwrap_or(line)),
                self.plain_level(line),
            ),
        };
        self.last = (time.or(self.last.0), level);
        self.last
    }

    fn plain_level(&self, line: &[u8]) -> Level {
        let [logrus, python, klog] = &self.plain_errors;
        let wrapped_klog = klog
            .find(line)
            .is_some_and(|at| matches!(line.get(at + klog.needle().len()), Some(b'0' | b'1')));
        if line
            .get(20..)
            .is_some_and(|rest| rest.starts_with(b"  Warning  "))
        {
            Level::Warning
        } else {
            error_if(
                wrapped_klog
                    || line.starts_with(b"panic: ")
                    || logrus.find(line).is_some()
                    || python.find(line).is_some(),
            )
        }
    }

    fn of_json(&self, line: &[u8]) -> Option<i64> {
        let value = self
            .time_keys
            .iter()
            .find_map(|key| line.get(key.find(line)? + key.needle().len()..))?
            .trim_ascii_start();
        if let Some(text) = value.strip_prefix(b"\"") {
            return dated(text);
        }
        let epoch: f64 = number(value.split(|byte| b",}".contains(byte)).next()?)?;
        let time = if epoch < MILLISECONDS_FROM {
            epoch * 1000.0
        } else {
            epoch
        };
        Timestamp::from_millisecond(time as i64)
            .ok()
            .map(Timestamp::as_millisecond)
    }

    /// `month` splits the stamp into its month and `DD hh:mm:ss`.
    fn yearless(
        &mut self,
        line: &[u8],
        stamp: std::ops::Range<usize>,
        month: impl Fn(&[u8]) -> Option<(i8, &[u8])>,
    ) -> Option<i64> {
        let (text, fraction) = (line.get(stamp.clone())?, line.get(stamp.end..)?);
        if self.second.0 != text {
            self.second = (
                text.to_vec(),
                month(text).and_then(|(month, rest)| self.in_nearest_year(month, rest)),
            );
        }
        Some(self.second.1? + milliseconds(fraction))
    }

    fn in_nearest_year(&self, month: i8, rest: &[u8]) -> Option<i64> {
        let field = |at: usize| number(rest.get(at..at + 2)?);
        let (day, hour, minute, second) = (field(0)?, field(3)?, field(6)?, field(9)?);
        let year = Offset::UTC.to_datetime(self.near).year();
        (year - 1..=year + 1)
            .filter_map(|year| {
                Offset::UTC
                    .to_timestamp(DateTime::new(year, month, day, hour, minute, second, 0).ok()?)
                    .ok()
            })
            .min_by_key(|time| time.duration_since(self.near).abs())
            .map(Timestamp::as_millisecond)
    }
}

/// The time with which `text` starts: RFC 3339, or the like without a zone, which is UTC.
fn dated(text: &[u8]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', ..] = text else {
        return None;
    };
    let rest = text
        .get(19..)?
        .iter()
        .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b',' | b':' | b'+' | b'-' | b'Z'));
    let stamp = str::from_utf8(text.get(..19 + rest.count())?)
        .ok()?
        .trim_end_matches([':', ',']);
    let time = stamp
        .parse()
        .ok()
        .or_else(|| Offset::UTC.to_timestamp(stamp.parse().ok()?).ok());
    time.map(Timestamp::as_millisecond)
}

fn milliseconds(fraction: &[u8]) -> i64 {
    match *fraction {
        [b'.', a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', ..] => {
            i64::from(a - b'0') * 100 + i64::from(b - b'0') * 10 + i64::from(c - b'0')
        }
        _ => 0,
    }
}

fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}

fn error_if(error: bool) -> Level {
    if error { Level::Error } else { Level::Info }
}

#[cfg(test)]
mod tests {
    use super::Level::{Error, Info, Warning};
    use super::*;

    #[test]
    fn every_format_gives_its_time_and_level_across_the_new_year() {
        let mut stamps = Stamps::new("2026-12-31T23:59:00Z".parse().unwrap());
        for (line, time, level) in [
            (
                "I1231 23:59:58.250123       1 a.go:1] x",
                "2026-12-31T23:59:58.25Z",
                Info,
            ),
            (
                "E0101 00:00:01.500000       1 a.go:1] x",
                "2027-01-01T00:00:01.5Z",
                Error,
            ),
            ("\tits second line", "2027-01-01T00:00:01.5Z", Error),
            ("no time at all", "2027-01-01T00:00:01.5Z", Info),
            (
                "W1399 99:00:01.500000 no such day",
                "2027-01-01T00:00:01.5Z",
                Warning,
            ),
            (
                "2027-01-01T00:00:02Z  Warning  Failed  Pod/a/b  x1  y",
                "2027-01-01T00:00:02Z",
                Warning,
            ),
            (
                r#"{"ts":1798761603250.5,"err":"x"}"#,
                "2027-01-01T00:00:03.25Z",
                Error,
            ),
            (
                r#"{"ts":1798761604.5,"msg":"x"}"#,
                "2027-01-01T00:00:04.5Z",
                Info,
            ),
            (
                r#"{"level":"Error","eventTimestamp":"2027-01-01T01:00:05.1234567+01:00"}"#,
                "2027-01-01T00:00:05.123Z",
                Error,
            ),
            (
                "Jan  1 00:00:06.125000 node kubelet[7]: E0101 00:00:06.1 x",
                "2027-01-01T00:00:06.125Z",
                Error,
            ),
            (
                "Jan 01 00:00:07 node systemd[1]: Ended",
                "2027-01-01T00:00:07Z",
                Info,
            ),
            (
                "2027-01-01 00:00:08,500 - util.py[ERROR]: x",
                "2027-01-01T00:00:08.5Z",
                Error,
            ),
            (
                r#"time="2027-01-01T00:00:09Z" level=error msg=x"#,
                "2027-01-01T00:00:09Z",
                Error,
            ),
        ] {
            let time = time.parse::<Timestamp>().unwrap().as_millisecond();
            assert_eq!(stamps.of(line.as_bytes()), (Some(time), level), "{line}");
        }
    }
}
