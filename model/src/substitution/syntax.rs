//! Splits a text into literal parts and `${...}` expressions.

use crate::text::{self, InputError};

const MAX_NESTING: usize = 32;
const MAX_EXPRESSIONS: usize = 100_000;

pub(super) enum Part<'a> {
    Text(String),
    Expression(Expression<'a>),
}

pub(super) struct Expression<'a> {
    pub name: &'a str,
    pub operator: Operator,
    pub arguments: Vec<Part<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Value,
    Length,
    Default,
    Substring,
    Case { upper: bool, all: bool },
    Trim { suffix: bool, longest: bool },
    Replace(Occurrence),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occurrence {
    First,
    All,
    Prefix,
    Suffix,
}

/// A token comes before the shorter ones that it starts with.
#[rustfmt::skip]
const OPERATORS: &[(&str, Operator)] = &[
    (":=", Operator::Default),
    (":-", Operator::Default),
    (":?", Operator::Default),
    (":+", Operator::Default),
    ("=", Operator::Default),
    (":", Operator::Substring),
    ("^^", Operator::Case { upper: true, all: true }),
    ("^", Operator::Case { upper: true, all: false }),
    (",,", Operator::Case { upper: false, all: true }),
    (",", Operator::Case { upper: false, all: false }),
    ("##", Operator::Trim { suffix: false, longest: true }),
    ("#", Operator::Trim { suffix: false, longest: false }),
    ("%%", Operator::Trim { suffix: true, longest: true }),
    ("%", Operator::Trim { suffix: true, longest: false }),
    ("//", Operator::Replace(Occurrence::All)),
    ("/#", Operator::Replace(Occurrence::Prefix)),
    ("/%", Operator::Replace(Occurrence::Suffix)),
    ("/", Operator::Replace(Occurrence::First)),
];

/// The parts of `source`, each with its offset.
pub(super) fn parse<'a>(name: &str, source: &'a str) -> Result<Vec<(usize, Part<'a>)>, InputError> {
    let mut parser = Parser {
        rest: source,
        expressions: 0,
    };
    let mut parts = Vec::new();
    while !parser.rest.is_empty() {
        let start = parser.rest;
        let offset = source.len() - start.len();
        let part = if parser.eat("${") {
            parser.expression(1).map_err(|cause| {
                let line = start
                    .split_inclusive('}')
                    .next()
                    .and_then(|s| s.lines().next())
                    .unwrap_or_default();
                let shown: String = line.chars().take(60).collect();
                let message =
                    format!("bad substitution `{shown}`: {cause} (write `$$` for a literal `$`)");
                InputError::new(name, Some(text::line_at(source, offset)), message)
            })?
        } else {
            Part::Text(parser.literal())
        };
        parts.push((offset, part));
    }
    Ok(parts)
}

struct Parser<'a> {
    rest: &'a str,
    expressions: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.find(|c| !accept(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn name(&mut self) -> &'a str {
        self.take_while(|c| c.is_alphanumeric() || c == '_')
    }

    /// Takes `NAME}` with any spaces around the name, which clusterctl drops even after `$${`.
    fn bare_name(&mut self) -> Option<&'a str> {
        let before = self.rest;
        self.take_while(|c| c.is_ascii_whitespace() && c != '\n');
        let name = self.name();
        self.take_while(|c| c.is_ascii_whitespace() && c != '\n');
        if !name.is_empty() && self.eat("}") {
            return Some(name);
        }
        self.rest = before;
        None
    }

    fn literal(&mut self) -> String {
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(|c| c != '$'));
            if self.eat("$${") {
                text.push_str("${");
                text.extend(self.bare_name().into_iter().flat_map(|name| [name, "}"]));
            } else if !self.rest.starts_with("${") && (self.eat("$$") || self.eat("$")) {
                text.push('$');
            } else {
                return text;
            }
        }
    }

    /// Parses what follows `${`.
    fn expression(&mut self, depth: usize) -> Result<Part<'a>, String> {
        self.expressions += 1;
        if depth > MAX_NESTING || self.expressions > MAX_EXPRESSIONS {
            return Err(format!(
                "the limit is {MAX_EXPRESSIONS} expressions, nested {MAX_NESTING} deep"
            ));
        }
        if let Some(name) = self.bare_name() {
            return Ok(Part::Expression(Expression {
                name,
                operator: Operator::Value,
                arguments: Vec::new(),
            }));
        }
        let length = self.eat("#");
        let name = self.name();
        if name.is_empty() {
            return Err("expected a variable's name".into());
        }
        let operator = if length {
            Operator::Length
        } else {
            let known = OPERATORS.iter().find(|(token, _)| self.eat(token));
            known.ok_or("expected `}`, or an operator such as `:=`")?.1
        };
        let arguments = self.arguments(operator, depth)?;
        if !self.eat("}") {
            return Err("expected `}`".into());
        }
        Ok(Part::Expression(Expression {
            name,
            operator,
            arguments,
        }))
    }

    fn arguments(&mut self, operator: Operator, depth: usize) -> Result<Vec<Part<'a>>, String> {
        let mut arguments = Vec::new();
        match operator {
            Operator::Value | Operator::Length | Operator::Case { .. } => {}
            Operator::Default => {
                while !self.rest.starts_with('}') {
                    arguments.push(self.argument("}", false, depth)?);
                }
            }
            Operator::Trim { .. } => arguments.push(self.argument("}", false, depth)?),
            Operator::Substring => {
                arguments.push(self.argument(":}", false, depth)?);
                if !self.take_while(|c| c == ':').is_empty() {
                    arguments.push(self.argument("}", false, depth)?);
                }
            }
            Operator::Replace(_) => {
                arguments.push(self.argument("/", true, depth)?);
                if self.take_while(|c| c == '/').is_empty() {
                    return Err("expected `/` before the replacement".into());
                }
                if !self.rest.starts_with('}') {
                    arguments.push(self.argument("}", true, depth)?);
                }
            }
        }
        Ok(arguments)
    }

    /// One nested expression, or text up to one of `stops`.
    fn argument(&mut self, stops: &str, escapes: bool, depth: usize) -> Result<Part<'a>, String> {
        if self.eat("${") {
            return self.expression(depth + 1);
        }
        let mut text = String::new();
        while !self.rest.starts_with("${") {
            let escaped = escapes
                && ["$$", "\\/", "\\\\"]
                    .iter()
                    .any(|pair| self.rest.starts_with(pair));
            let mut chars = self.rest.chars();
            match chars.nth(usize::from(escaped)) {
                Some(c) if escaped || !stops.contains(c) => text.push(c),
                Some(_) => break,
                None => return Err("expected `}`".into()),
            }
            self.rest = chars.as_str();
        }
        if text.is_empty() {
            return Err("the operator needs an argument".into());
        }
        Ok(Part::Text(text))
    }
}
