//! Takes out of a text what differs from one run to the next: names, ids, addresses and times.

use std::sync::LazyLock;

use regex::Regex;

use crate::Results;

/// In the order in which they are replaced.
static SHAPES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let shapes = [
        (r"(?i)\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
        // The provider names what it makes after the Service's UID.
        (r"\ba[0-9a-f]{31,32}\b", "<service>"),
        // The suffixes that Kubernetes gives to generated names.
        (
            r"(<cluster>[\w-]*?)(-[bcdfghjklmnpqrstvwxz2456789]{5})+\b",
            "$1-<id>",
        ),
        (r"(\d{4}-\d\d-\d\dT|\b)\d\d:\d\d:\d\d(\.\d+)?Z?", "<time>"),
        (r"\b\d+\.\d+\.\d+\.\d+\b", "<address>"),
        (r"\b[0-9a-f]{4}:[0-9a-f:]*:[0-9a-f]{1,4}\b", "<address>"),
    ];
    let compiled = shapes.map(|(shape, word)| (crate::pattern(shape), word));
    compiled.into()
});

/// The names that one run made up.
pub(crate) struct Names<'a>(Vec<(&'a str, &'static str)>);

impl<'a> Names<'a> {
    pub fn of(results: &'a Results) -> Self {
        let clusters = (results.clusters.iter()).map(|cluster| (&*cluster.name, "<cluster>"));
        let attempts = results.tests.iter().flat_map(|test| &test.attempts);
        let namespaces = attempts.map(|attempt| (&*attempt.namespace, "<namespace>"));
        let mut names = Vec::from_iter(clusters.chain(namespaces));
        names.retain(|(name, _)| !name.is_empty());
        // One name may begin with another.
        names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        Self(names)
    }

    pub fn normalise(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, word) in &self.0 {
            text = text.replace(name, word);
        }
        for (shape, word) in SHAPES.iter() {
            text = shape.replace_all(&text, *word).into_owned();
        }
        text
    }
}
