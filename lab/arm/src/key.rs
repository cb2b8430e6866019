//! Resource ids, compared as ARM compares them.

use std::{borrow::Borrow, collections::BTreeMap, ops::Bound, sync::Arc};

/// An id in lower case. Keys sort so that what lies under an id is one range.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(id: &str) -> Self {
        Self(id.to_lowercase().into())
    }

    /// The subscription that `id` lies in.
    pub fn of_subscription(id: &str) -> Self {
        Self::new(&format!("/subscriptions/{}", subscription(id)))
    }

    /// The resource group that `id` is, or lies in.
    pub fn of_group(id: &str) -> Self {
        Self::new(&group_id(id))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is `other` or lies under it.
    pub fn within(&self, other: &Key) -> bool {
        self.0
            .strip_prefix(other.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub fn parent(&self) -> Key {
        Self(parent(&self.0).into())
    }

    pub fn top_level(&self) -> Key {
        Self(top_level(&self.0).into())
    }

    /// The entries of `map` that lie strictly under this key.
    pub fn below<'a, V>(
        &self,
        map: &'a BTreeMap<Key, V>,
    ) -> impl Iterator<Item = (&'a Key, &'a V)> + use<'a, V> {
        // '0' is the character after '/'.
        let (from, to) = (format!("{}/", self.0), format!("{}0", self.0));
        map.range::<str, _>((Bound::Included(&*from), Bound::Excluded(&*to)))
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// The last segment of an id.
pub fn name(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or_default()
}

/// The segment before the name, such as `subnets`.
pub fn collection(id: &str) -> &str {
    id.rsplit('/').nth(1).unwrap_or_default()
}

/// The id without its collection and name.
pub fn parent(id: &str) -> &str {
    id.rsplitn(3, '/').nth(2).unwrap_or_default()
}

/// The id of the subscription, without `/subscriptions/`.
pub fn subscription(id: &str) -> &str {
    id.split('/').nth(2).unwrap_or_default()
}

/// The name of the resource group, or nothing for an id outside any.
pub fn group(id: &str) -> &str {
    let mut segments = id.split('/').skip(3);
    match segments.next() {
        Some(word) if word.eq_ignore_ascii_case("resourceGroups") => segments.next().unwrap_or(""),
        _ => "",
    }
}

/// The id of the resource directly in the group that `id` is, or is part of.
pub fn top_level(id: &str) -> &str {
    let end = id.match_indices('/').nth(8).map(|(end, _)| end);
    end.and_then(|end| id.get(..end)).unwrap_or(id)
}

/// The id of the resource group that `id` is, or lies in.
pub fn group_id(id: &str) -> String {
    format!(
        "/subscriptions/{}/resourceGroups/{}",
        subscription(id),
        group(id)
    )
}

/// The id with each name after the subscription's changed, as to upper case.
pub fn with_names(id: &str, change: fn(&str) -> String) -> String {
    let segments = id
        .split('/')
        .enumerate()
        .map(|(place, segment)| match place {
            4 => change(segment),
            8.. if place % 2 == 0 => change(segment),
            _ => segment.to_owned(),
        });
    segments.collect::<Vec<_>>().join("/")
}
