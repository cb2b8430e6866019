//! The config file, whose format is that of the CAPZ suite's `azure-dev.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubetrial_model::text::{self, InputError};
use kubetrial_model::{substitution, yaml};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::Variables;
use super::timeouts::{Wait, parse_duration};

/// The CAPZ specs whose intervals apply to all of ours, the weakest first.
const GENERAL_SCOPES: [&str; 4] = [
    "default",
    "bootstrap",
    "create-workload-cluster",
    "azure-lb",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ConfigFile {
    version: Option<FormatVersion>,
    pub management_cluster_name: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub images: Vec<Image>,
    #[serde(deserialize_with = "or_empty")]
    pub providers: Vec<Spanned<Provider>>,
    #[serde(deserialize_with = "or_empty")]
    variables: BTreeMap<String, Spanned<Option<String>>>,
    #[serde(deserialize_with = "or_empty")]
    intervals: BTreeMap<IntervalKey, Interval>,
    /// As the user named it.
    #[serde(skip)]
    name: String,
    /// Where its relative paths start.
    #[serde(skip)]
    pub dir: PathBuf,
}

/// A section whose entries are all commented out is null to YAML.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::<T>::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The `version` of a file of which only format 1 exists.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct FormatVersion;

impl TryFrom<String> for FormatVersion {
    type Error = String;

    fn try_from(version: String) -> Result<Self, String> {
        if version == "1" {
            Ok(Self)
        } else {
            Err(format!(
                "this kubetrial reads format version 1, not {version}"
            ))
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Image {
    pub name: Option<String>,
    #[serde(default)]
    pub load_behavior: LoadBehavior,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LoadBehavior {
    #[default]
    MustLoad,
    TryLoad,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub files: Vec<ProviderFile>,
    #[serde(default, deserialize_with = "or_empty")]
    pub versions: Vec<ProviderVersion>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderVersion {
    pub name: String,
    pub value: Option<String>,
    #[serde(rename = "type")]
    pub source: Option<String>,
    pub contract: Option<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub replacements: Vec<Replacement>,
    #[serde(default, deserialize_with = "or_empty")]
    pub files: Vec<ProviderFile>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    pub old: String,
    #[serde(default)]
    pub new: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ProviderFile {
    pub source_path: PathBuf,
    pub target_name: Option<String>,
}

impl ProviderFile {
    pub fn target(&self) -> &str {
        self.target_name
            .as_deref()
            .or_else(|| self.source_path.file_name()?.to_str())
            .unwrap_or_default()
    }
}

impl Provider {
    /// The version that is installed: the newest.
    pub fn newest(&self) -> Option<&ProviderVersion> {
        self.versions
            .iter()
            .max_by_key(|version| kubetrial_model::version::parse(&version.name))
    }

    /// The files of that version.
    pub fn newest_files(&self) -> impl Iterator<Item = &ProviderFile> {
        self.files
            .iter()
            .chain(self.newest().into_iter().flat_map(|version| &version.files))
    }
}

/// `<spec>/wait-<name>`. CAPZ has many waits that we lack, so only a near miss is an error.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct IntervalKey {
    scope: String,
    name: String,
}

impl TryFrom<String> for IntervalKey {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let (scope, name) = key.split_once("/wait-").ok_or_else(|| {
            format!("`{key}` is not of the form default/wait-NAME or SPEC/wait-NAME")
        })?;
        let is_typo =
            |known: &str, given: &str| (1..=2).contains(&strsim::damerau_levenshtein(known, given));
        if is_typo("default", scope) {
            return Err(format!(
                "there is no spec `{scope}`; did you mean `default`?"
            ));
        }
        if Wait::names().any(|known| is_typo(known, name)) {
            Wait::named(name)?;
        }
        Ok(Self {
            scope: scope.to_owned(),
            name: name.to_owned(),
        })
    }
}

/// `[timeout, poll]`. The poll is unused, since waits are watches.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
struct Interval(Duration);

impl TryFrom<Vec<String>> for Interval {
    type Error = String;

    fn try_from(durations: Vec<String>) -> Result<Self, String> {
        match durations
            .iter()
            .map(|text| parse_duration(text))
            .collect::<Result<Vec<_>, _>>()?[..]
        {
            [timeout] | [timeout, _] => Ok(Self(timeout)),
            _ => Err(r#"write an interval as ["15m"] or ["15m", "10s"]"#.into()),
        }
    }
}

impl ConfigFile {
    pub fn read(path: &Path, environment: &Variables) -> Result<Self, InputError> {
        let name = path.display().to_string();
        let filled = substitution::lenient(&name, &text::read(path)?, environment.all())?;
        let config: Self = yaml::parse(&name, &filled)?;
        Ok(Self {
            name,
            dir: path.parent().unwrap_or(path).to_owned(),
            ..config
        })
    }

    /// `file:line` of one of its values.
    pub fn place<T>(&self, value: &Spanned<T>) -> String {
        format!("{}:{}", self.name, value.referenced.line())
    }

    /// The images without which there is no run.
    pub fn must_load(&self) -> impl Iterator<Item = &str> {
        let images = self.images.iter();
        images
            .filter(|image| image.load_behavior == LoadBehavior::MustLoad)
            .filter_map(|image| image.name.as_deref().filter(|name| !name.is_empty()))
    }

    /// Its variables, and its general intervals as variables.
    pub fn variables(&self) -> Variables {
        let intervals = GENERAL_SCOPES
            .iter()
            .flat_map(|scope| self.intervals_of(scope));
        let mut variables: Variables = intervals
            .map(|(wait, timeout)| {
                (
                    wait.variable(),
                    humantime::format_duration(timeout).to_string(),
                )
            })
            .collect();
        for (name, given) in &self.variables {
            let value = given.value.as_deref().unwrap_or_default();
            variables.set_at(name, value, self.place(given));
        }
        variables
    }

    pub fn intervals_of<'a>(
        &'a self,
        scope: &'a str,
    ) -> impl Iterator<Item = (Wait, Duration)> + 'a {
        let intervals = self
            .intervals
            .iter()
            .filter(move |(key, _)| key.scope == scope);
        intervals.filter_map(|(key, interval)| Some((Wait::named(&key.name).ok()?, interval.0)))
    }

    /// The template of each flavor of the infrastructure provider.
    pub fn flavors(&self) -> BTreeMap<&str, PathBuf> {
        let infrastructure = self
            .providers
            .iter()
            .map(|provider| &provider.value)
            .filter(|provider| provider.kind == "InfrastructureProvider");
        let files = infrastructure.flat_map(Provider::newest_files);
        files
            .filter_map(|file| Some((flavor_of(file.target())?, self.dir.join(&file.source_path))))
            .collect()
    }
}

/// `cluster-template-NAME.yaml` is the flavor `NAME`, and `cluster-template.yaml` is `default`.
pub fn flavor_of(file_name: &str) -> Option<&str> {
    match file_name
        .strip_prefix("cluster-template")?
        .rsplit_once('.')?
        .0
    {
        "" => Some("default"),
        rest => rest.strip_prefix('-'),
    }
}
