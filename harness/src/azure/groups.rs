//! Resource groups.

use azure_core_legacy::StatusCode;
use futures::TryStreamExt;
use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::Arm;
use crate::Result;

/// A resource group, as far as deciding who owns it goes.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    pub tags: Value,
}

impl Group {
    pub fn tag(&self, name: &str) -> Option<&str> {
        tag(&self.tags, name)
    }
}

/// The names of tags ignore case.
fn tag<'a>(tags: &'a Value, name: &str) -> Option<&'a str> {
    tags.as_object()?
        .iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(name))?
        .1
        .text("")
}

impl From<azure_mgmt_resources::models::ResourceGroup> for Group {
    fn from(group: azure_mgmt_resources::models::ResourceGroup) -> Self {
        Self {
            name: group.name.unwrap_or_default(),
            tags: group.tags.unwrap_or_default(),
        }
    }
}

impl Arm {
    pub async fn group(&self, name: &str) -> Result<Option<Group>> {
        match self
            .resources()?
            .resource_groups_client()
            .get(name, self.subscription())
            .await
        {
            Ok(group) => Ok(Some(group.into())),
            Err(cause)
                if cause
                    .as_http_error()
                    .is_some_and(|error| error.status() == StatusCode::NotFound) =>
            {
                Ok(None)
            }
            Err(cause) => Err(cause.into()),
        }
    }

    pub async fn groups(&self) -> Result<Vec<Group>> {
        let pages = self
            .resources()?
            .resource_groups_client()
            .list(self.subscription())
            .into_stream();
        let pages: Vec<_> = pages.try_collect().await?;
        Ok(pages
            .into_iter()
            .flat_map(|page| page.value)
            .map(Group::from)
            .collect())
    }

    /// The ids of the resources in `group` that carry the tag `name`.
    pub async fn tagged_in(&self, group: &str, name: &str) -> Result<Vec<String>> {
        let resources = self
            .list(self.url(&format!("{}/resources", self.group_id(group)), "2021-04-01"))
            .await?;
        let tagged = resources
            .iter()
            .filter(|resource| tag(&resource["tags"], name).is_some());
        Ok(tagged
            .filter_map(|resource| resource.text("/id"))
            .map(str::to_owned)
            .collect())
    }

    /// Deletes a group and all in it. The caller must have made sure that kubetrial created it.
    pub async fn delete_group(&self, name: &str) -> Result {
        self.write(
            http::Method::DELETE,
            self.url_of(&self.group_id(name)),
            None,
        )
        .await
        .map(drop)
    }
}
