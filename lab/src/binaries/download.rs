//! What all downloads share: patience, retries and the progress bar.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use backon::ExponentialBuilder;
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use url::{Host, Url};

pub const USER_AGENT: &str = concat!("kubetrial/", env!("CARGO_PKG_VERSION"));
/// How long a download may make no progress.
pub const STALL: Duration = Duration::from_secs(60);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_times(2)
}

/// Its errors leave out the URL, since a mirror's may hold a password or a token.
pub async fn get(url: &str) -> reqwest::Result<reqwest::Response> {
    let mut client = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(STALL)
        .read_timeout(STALL);
    if Url::parse(url).is_ok_and(|url| is_loopback(&url)) {
        client = client.no_proxy();
    }
    let response = client.build()?.get(url).send().await;
    response
        .and_then(reqwest::Response::error_for_status)
        .map_err(reqwest::Error::without_url)
}

pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// A bar on a terminal, which goes when it is dropped. Elsewhere, one line.
pub fn progress(what: &str, size: u64) -> anyhow::Result<ProgressBar> {
    if !std::io::stderr().is_terminal() {
        say(&format!("Downloading {what} ({})", HumanBytes(size)));
        return Ok(ProgressBar::hidden());
    }
    // An image's full name alone is wider than many terminals.
    let title = format!("Downloading {}", what.rsplit('/').next().unwrap_or(what));
    let style = ProgressStyle::with_template("{wide_msg} {bar:16} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::new(size).with_style(style);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    Ok(BARS.add(bar.with_message(title)))
}

/// Writes a line to standard error, above the bars.
pub fn say(line: &str) {
    BARS.suspend(|| writeln!(std::io::stderr(), "{line}").ok());
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
