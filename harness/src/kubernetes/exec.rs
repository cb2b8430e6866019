//! Runs a command in a pod, as `kubectl exec` does.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Api;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Kube;
use crate::error::with_causes;
use crate::{Error, Result};

/// What a command printed, and how it ended.
pub struct Executed {
    pub code: i64,
    pub output: String,
}

impl Kube {
    /// Tries once, in the pod's only container.
    pub async fn exec(&self, namespace: &str, pod: &str, command: &[String]) -> Result<Executed> {
        let failed = |why: String| Error::new(format!("exec in pod {pod}: {why}"));
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let process = pods.exec(pod, command, &AttachParams::default()).await;
        let mut process = process.map_err(|cause| failed(with_causes(&cause)))?;
        let (stdout, stderr) = tokio::try_join!(text(process.stdout()), text(process.stderr()))?;
        let status = futures::future::OptionFuture::from(process.take_status()).await;
        let status = status.flatten().ok_or("the connection broke".to_owned());
        Ok(Executed {
            code: status.and_then(exit_code).map_err(failed)?,
            output: stderr + &stdout,
        })
    }
}

async fn text(stream: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        stream.read_to_end(&mut bytes).await?;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Without one the command never ran, and the error says why.
fn exit_code(status: Status) -> Result<i64, String> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let causes = status.details.and_then(|details| details.causes);
    (causes.into_iter().flatten())
        .filter(|cause| cause.reason.as_deref() == Some("ExitCode"))
        .find_map(|cause| cause.message?.parse().ok())
        .ok_or_else(|| status.message.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_that_never_ran_has_no_exit_code() {
        let code = |status| exit_code(serde_json::from_value(status).unwrap());
        assert_eq!(code(json!({"status": "Success"})), Ok(0));
        let causes = json!([{"reason": "ExitCode", "message": "28"}]);
        let timed_out = json!({"status": "Failure", "details": {"causes": causes}});
        assert_eq!(code(timed_out), Ok(28));
        let missing = json!({"status": "Failure", "message": "no curl in $PATH"});
        assert_eq!(code(missing), Err("no curl in $PATH".into()));
    }
}
