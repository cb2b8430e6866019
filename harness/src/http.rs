//! What the ARM and Kubernetes clients share: trust, and when to try again.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;

use crate::error::{UsageError, with_causes};
use crate::settings::Variables;

pub const USER_AGENT: &str = concat!("kubetrial/", env!("CARGO_PKG_VERSION"));

/// Pauses that grow from `shortest` to `longest`, without end.
pub fn pauses(shortest: Duration, longest: Duration) -> impl Iterator<Item = Duration> + Send {
    ExponentialBuilder::new()
        .with_min_delay(shortest.min(longest))
        .with_max_delay(longest)
        .with_factor(1.6)
        .without_max_times()
        .build()
}

/// Paces the attempts at one call.
pub struct Retries {
    deadline: Instant,
    pauses: Box<dyn Iterator<Item = Duration> + Send>,
}

impl Retries {
    pub fn within(patience: Duration) -> Self {
        Self {
            deadline: Instant::now() + patience,
            pauses: Box::new(pauses(Duration::from_millis(50), Duration::from_secs(10))),
        }
    }

    /// Sleeps, at least as long as the server `asked`. False if no time is left for that.
    pub async fn pause(&mut self, asked: Option<Duration>) -> bool {
        let pause = self.pauses.next().max(asked).unwrap_or_default();
        let in_time = pause < self.deadline.saturating_duration_since(Instant::now());
        if in_time {
            tokio::time::sleep(pause).await;
        }
        in_time
    }
}

/// Whether the same request may succeed later.
pub fn is_retryable(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502 | 503 | 504)
}

/// How long a response asks its client to wait.
pub fn retry_after(headers: &http::HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let precise = header("retry-after-ms")
        .and_then(|text| text.parse().ok())
        .map(Duration::from_millis);
    precise.or_else(|| {
        let text = header("retry-after")?;
        let until = || {
            httpdate::parse_http_date(text)
                .ok()?
                .duration_since(SystemTime::now())
                .ok()
        };
        text.parse().ok().map(Duration::from_secs).or_else(until)
    })
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// Gets a file without any credential. Errors do not quote the URL, which may be one itself.
pub async fn download(
    client: &reqwest::Client,
    url: &url::Url,
    patience: Duration,
) -> crate::Result<bytes::Bytes> {
    let mut retries = Retries::within(patience);
    loop {
        let attempt = async {
            client
                .get(url.clone())
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await
        };
        let cause = match attempt.await {
            Ok(bytes) => return Ok(bytes),
            Err(cause) => cause.without_url(),
        };
        let is_final = cause
            .status()
            .is_some_and(|status| !is_retryable(status.as_u16()));
        if is_final || !retries.pause(None).await {
            return Err(cause.into());
        }
    }
}

/// A client for `endpoint` that trusts the system's roots, `SSL_CERT_FILE` and `KUBETRIAL_CA_FILE`.
pub fn client(endpoint: &url::Url, variables: &Variables) -> Result<reqwest::Client, UsageError> {
    let mut builder = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(90));
    let local = endpoint.host_str().is_some_and(is_loopback);
    if local {
        builder = builder.no_proxy();
    }
    if let Some(path) = variables.path("KUBETRIAL_CA_FILE") {
        let refuse = |cause: &dyn std::error::Error| {
            UsageError::new(format!("KUBETRIAL_CA_FILE: {}: {cause}", path.display()))
        };
        let pem = std::fs::read(&path).map_err(|cause| refuse(&cause))?;
        let roots = reqwest::Certificate::from_pem_bundle(&pem).map_err(|cause| refuse(&cause))?;
        // No public authority signs for loopback, and a machine may have no root certificates.
        builder = if local {
            builder.tls_certs_only(roots)
        } else {
            builder.tls_certs_merge(roots)
        };
    }
    builder
        .build()
        .map_err(|cause| UsageError::new(format!("cannot set up HTTPS: {}", with_causes(&cause))))
}
