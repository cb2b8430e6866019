//! The components files of the pinned releases, and the programs that they call for.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use backon::Retryable;
use futures::future::try_join_all;
use kubetrial_model::json::JsonExt;
use kubetrial_model::providers::{CAPZ, CLUSTER_API};
use kubetrial_model::{text, yaml};
use oci_client::Reference;
use serde_json::Value;
use url::Url;

use super::store::{self, Store};
use super::{download, settings};

const CLUSTER_API_REPOSITORY: &str = "kubernetes-sigs/cluster-api";
const CAPZ_REPOSITORY: &str = "kubernetes-sigs/cluster-api-provider-azure";

/// Each file, with the GitHub repository and the release that has it.
const FILES: [(&str, &str, &str); 4] = [
    ("core-components.yaml", CLUSTER_API_REPOSITORY, CLUSTER_API),
    (
        "bootstrap-components.yaml",
        CLUSTER_API_REPOSITORY,
        CLUSTER_API,
    ),
    (
        "control-plane-components.yaml",
        CLUSTER_API_REPOSITORY,
        CLUSTER_API,
    ),
    ("infrastructure-components.yaml", CAPZ_REPOSITORY, CAPZ),
];

/// The `manager` container of a Deployment.
#[derive(Debug, PartialEq)]
pub struct Manager {
    pub deployment: String,
    pub image: Reference,
    /// Without one, the image's entrypoint runs.
    pub command: Option<String>,
    /// Azure Service Operator installs CRDs from its image.
    pub brings_crds: bool,
}

pub fn file_names() -> [&'static str; 4] {
    FILES.map(|(name, ..)| name)
}

/// The folder that holds the files, as they were released.
pub async fn fetch(store: &Store) -> anyhow::Result<PathBuf> {
    let github = &settings::github()?;
    let fill = |folder: PathBuf| async move {
        download::say(&format!(
            "Downloading the components of Cluster API {CLUSTER_API} and CAPZ {CAPZ}"
        ));
        let texts = try_join_all(FILES.map(|file| download_file(github, file))).await?;
        for (name, text) in file_names().into_iter().zip(texts) {
            let path = folder.join(name);
            let unwritable = || format!("cannot write {}", path.display());
            store::write_synced(&path, &text).with_context(unwritable)?;
        }
        Ok(())
    };
    let name = format!("components-{CLUSTER_API}-{CAPZ}");
    store.folder(&name, &file_names(), fill).await
}

async fn download_file(
    github: &Url,
    (name, repository, release): (&str, &str, &str),
) -> anyhow::Result<String> {
    let path = format!("{repository}/releases/download/{release}/{name}");
    let url = format!("{}/{path}", github.as_str().trim_end_matches('/'));
    let attempt = || async {
        let (mut response, mut bytes) = (download::get(&url).await?, Vec::new());
        while let Some(chunk) = (response.chunk().await).map_err(reqwest::Error::without_url)? {
            bytes.extend(chunk);
            ensure!(bytes.len() <= text::MAX_FILE_BYTES, "it is too large");
        }
        let text = text::decode(name, &bytes)?;
        // A proxy's sign-in page must not stay in the cache.
        managers(name, &text)?;
        Ok(text)
    };
    attempt.retry(download::backoff()).await.with_context(|| {
        format!(
            "cannot download {path} from {} (KUBETRIAL_GITHUB_MIRROR names another copy of \
             GitHub's releases, --controllers DIR a folder of your own)",
            github.host_str().unwrap_or_default()
        )
    })
}

/// The managers in the components file `name`, of which there is at least one.
pub fn managers(name: &str, text: &str) -> anyhow::Result<Vec<Manager>> {
    // The rest is megabytes of CRDs, which take seconds to parse.
    let is_deployment = |document: &&str| document.lines().any(|line| line == "kind: Deployment");
    let managers = (text.split("\n---\n").filter(is_deployment))
        .map(|document| manager(&yaml::parse(name, document)?))
        .collect::<anyhow::Result<Vec<_>>>()?;
    ensure!(!managers.is_empty(), "{name} holds no Deployment");
    Ok(managers)
}

fn manager(deployment: &Value) -> anyhow::Result<Manager> {
    let name = deployment.name();
    // It becomes the name of a file.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    ensure!(
        !name.is_empty() && name.chars().all(is_plain),
        "{name:?} is no name for a Deployment"
    );
    let containers = deployment.items("/spec/template/spec/containers");
    let container = (containers.iter())
        .find(|container| container.is("/name", "manager"))
        .with_context(|| format!("the Deployment {name} has no container `manager`"))?;
    let image = container.text("/image").unwrap_or_default();
    let unreadable = || format!("the Deployment {name} has the image {image:?}");
    Ok(Manager {
        deployment: name.to_owned(),
        image: image.parse().with_context(unreadable)?,
        command: container.text("/command/0").map(str::to_owned),
        brings_crds: (container.texts("/args").iter()).any(|arg| arg.starts_with("--crd-pattern")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_no_components_file_is_refused() {
        for (text, cause) in [
            ("<html>Sign in</html>", "holds no Deployment"),
            ("kind: Deployment\nmetadata: {name: ../up}", "is no name"),
            (
                "kind: Deployment\nmetadata: {name: a}",
                "no container `manager`",
            ),
        ] {
            let message = managers("core.yaml", text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
