//! Tells a lab how a cluster's provider shall run.

use kubetrial_model::json::JsonExt;
use kubetrial_model::steering::{ANSWER, Answer, NAME, NAMESPACE, WISH, Wish};
use serde_json::json;

use crate::kubernetes::{Kind, Kube};
use crate::settings::{Timeouts, Wait};
use crate::wait::Waiting;
use crate::{Error, Result};

/// The lab's latest answer. `None` on a cluster whose provider cannot be steered.
pub async fn answer(kube: &Kube) -> Result<Option<Answer>> {
    let map = kube.get(&path()).await?.unwrap_or_default();
    let answer = map.text(&format!("/data/{ANSWER}"));
    Ok(answer.map(serde_json::from_str).transpose()?)
}

/// Returns once the lab has granted `wish`.
pub async fn ask(kube: &Kube, timeouts: &Timeouts, mut wish: Wish) -> Result {
    wish.id = crate::random_suffix();
    let patch = json!({"data": {WISH: json!(wish).to_string()}});
    kube.merge(&path(), &patch).await?;
    let answered = || async {
        let answer = answer(kube).await?.filter(|answer| answer.id == wish.id);
        answer.ok_or_else(|| Error::new("it has not answered"))
    };
    let waiting = Waiting::new(timeouts, Wait::Api, "the lab to steer the provider");
    let refusal = waiting.until(answered).await?.refusal;
    refusal.map_or(Ok(()), |refusal| Err(Error::for_good(refusal)))
}

fn path() -> String {
    Kind::core("ConfigMap").path(NAMESPACE, NAME)
}
