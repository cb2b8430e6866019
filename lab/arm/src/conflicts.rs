//! Writes that meet another operation, or a stale etag.

use crate::{
    cloud::Cloud,
    error::{ArmError, Result, not_allowed},
    key::{self, Key},
    message::Request,
    references::{NOT_PROVISIONED, not_provisioned},
    store::{Resource, State, Store},
};

impl Cloud {
    /// Refuses a write to something that is going away, or whose etag has moved on.
    pub fn check_writable(
        &self,
        request: &Request,
        id: &str,
        old: Option<&Resource>,
    ) -> Result<()> {
        self.check_group_open(id)?;
        let owner = self.store.get(&Key::new(key::top_level(id)));
        let mut affected = old.into_iter().chain(owner);
        match affected.find(|resource| resource.state == State::Deleting) {
            Some(busy) if busy.kind.is_network() => Err(another_operation(busy)),
            Some(busy) => not_allowed(format!("{} is being deleted.", busy.id)),
            None => check_etag(request, id, old),
        }
    }
}

/// A child must wait for its siblings and its parent. It may overtake a write of its own.
pub fn check_turn(parent: &Resource, child: &Key) -> Result<()> {
    if parent.state == State::Updating && parent.written_child.as_ref() != Some(child) {
        return Err(another_operation(parent));
    }
    Ok(())
}

/// Azure asks for a pause of 11 to 14 seconds, and its operations take as much longer than these.
fn another_operation(busy: &Resource) -> ArmError {
    let (operation, id) = (busy.operation.unwrap_or_default(), &busy.id);
    let message = format!(
        "Operation {operation} is updating resource {id}. The call can be retried in 1 seconds."
    );
    ArmError::retryable("RetryableErrorDueToAnotherOperation", &message).retry_after(1)
}

/// A network resource cannot start to use one that is still being written.
pub fn check_targets_settled(store: &Store, old: Option<&Resource>, new: &Resource) -> Result<()> {
    let foreign = new.links.iter().filter(|link| !link.to.within(&new.key));
    for link in foreign {
        if let Some((holder, id)) = store.resolve(&link.to)
            && holder.state_of(&link.to) == State::Updating
            && !old.is_some_and(|old| old.links.iter().any(|had| had.to == link.to))
        {
            let message = not_provisioned(id, &new.id, State::Updating);
            return Err(ArmError::retryable(NOT_PROVISIONED, &message));
        }
    }
    Ok(())
}

pub fn check_etag(request: &Request, id: &str, old: Option<&Resource>) -> Result<()> {
    let failed = |message: String| ArmError::new(412, "PreconditionFailed", message);
    if request.header("if-none-match") == Some("*") && old.is_some() {
        return Err(failed(format!("{id} already exists.")));
    }
    let Some(given) = request.header("if-match").filter(|etag| !etag.is_empty()) else {
        return Ok(());
    };
    let Some(old) = old else {
        return Err(failed(format!(
            "Etag {given} was given, but {id} does not exist."
        )));
    };
    let etag = old.etag();
    if given == "*" || given == etag {
        return Ok(());
    }
    let message =
        format!("Etag provided in if-match header {given} does not match etag {etag} of resource.");
    Err(if old.kind.is_network() {
        failed("Precondition failed.".into())
            .with_detail("PreconditionFailedEtagMismatch", &message)
    } else {
        failed(message)
    })
}
