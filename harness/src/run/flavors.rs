//! The flavors that a run's flags choose, and their shapes.

use std::path::Path;

use kubetrial_model::topology::Topology;
use kubetrial_model::{text, yaml};

use crate::Suite;
use crate::cluster::flavor::{Flavor, Source, Template};
use crate::error::UsageError;
use crate::settings::config_file::flavor_of;
use crate::settings::{Settings, Variables};

/// Stand-ins for what is known only once the target runs, so that templates can be checked before.
const PLACEHOLDERS: [(&str, &str); 4] = [
    (
        "AZURE_SUBSCRIPTION_ID",
        "00000000-0000-0000-0000-000000000000",
    ),
    ("AZURE_TENANT_ID", "00000000-0000-0000-0000-000000000000"),
    ("AZURE_CLIENT_ID", "00000000-0000-0000-0000-000000000000"),
    ("KUBERNETES_VERSION", "v1.0.0"),
];

/// Where the flags name none, that is every flavor of the suite, or `just_one`.
pub(super) fn flavors(
    settings: &Settings,
    suite: &Suite,
    just_one: bool,
) -> Result<Vec<Flavor>, UsageError> {
    let args = &settings.clusters;
    if let Some(path) = &args.kubeconfig {
        text::read(path)?;
        let mut flags = vec!["--kubeconfig".to_owned(), path.display().to_string()];
        flags.extend(args.allow_disruption.then(|| "--allow-disruption".into()));
        return Ok(vec![Flavor {
            name: "existing".into(),
            source: Source::Existing(path.clone()),
            flags,
        }]);
    }
    let read = |path: &Path| {
        Ok::<_, UsageError>(Source::Template(Template {
            file: path.display().to_string(),
            text: text::read(path)?,
        }))
    };
    let configured = settings.config.flavors();
    let named = |name: &String| {
        let source = match (
            suite.flavors.iter().find(|(known, _)| known == name),
            configured.get(name.as_str()),
        ) {
            (_, Some(path)) => read(path)?,
            (Some((_, text)), None) => Source::Template(Template {
                file: format!("cluster-template-{name}.yaml"),
                text: text.clone(),
            }),
            (None, None) => {
                let known: Vec<&str> = suite
                    .flavors
                    .iter()
                    .map(|(name, _)| name.as_str())
                    .chain(configured.keys().copied())
                    .collect();
                let hint = yaml::nearest(name, known.iter().copied())
                    .map(|near| format!(" Did you mean `{near}`?"))
                    .unwrap_or_default();
                return Err(UsageError::new(format!(
                    "there is no flavor `{name}`.{hint} The flavors are {}",
                    known.join(", ")
                )));
            }
        };
        Ok(Flavor {
            name: name.clone(),
            source,
            flags: vec!["--flavor".into(), name.clone()],
        })
    };
    if args.flavors.is_empty() && args.templates.is_empty() {
        return suite
            .flavors
            .iter()
            .take(if just_one { 1 } else { usize::MAX })
            .map(|(name, _)| named(name))
            .collect();
    }
    let from_file = |path: &std::path::PathBuf| {
        let name = path
            .file_name()
            .and_then(|name| flavor_of(name.to_str()?))
            .map(str::to_owned);
        let name = name.unwrap_or_else(|| {
            path.file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        });
        Ok(Flavor {
            name: crate::artifacts::file_name(&name),
            source: read(path)?,
            flags: vec!["--template".into(), path.display().to_string()],
        })
    };
    let mut flavors: Vec<Flavor> = Vec::new();
    for flavor in args
        .flavors
        .iter()
        .map(named)
        .chain(args.templates.iter().map(from_file))
    {
        let flavor = flavor?;
        match flavors.iter().find(|earlier| earlier.name == flavor.name) {
            Some(earlier) if earlier.flags == flavor.flags => {}
            Some(_) => {
                return Err(UsageError::new(format!(
                    "two different clusters would be called `{}`; rename a template's file, or run them apart",
                    flavor.name
                )));
            }
            None => flavors.push(flavor),
        }
    }
    Ok(flavors)
}

pub fn with_placeholders(mut variables: Variables) -> Variables {
    for (name, value) in PLACEHOLDERS {
        variables.default_to(name, value);
    }
    variables
}

pub(super) fn topology_of(
    flavor: &Flavor,
    variables: &Variables,
) -> Result<Option<Topology>, UsageError> {
    let Source::Template(template) = &flavor.source else {
        return Ok(None);
    };
    let variables = with_placeholders(variables.clone());
    Ok(Some(
        template
            .blueprint(&variables, "planned", "planned")?
            .topology,
    ))
}
