//! Diagnostics of kubetrial itself, as `RUST_LOG` asks for them, with secrets masked.

use std::io::{self, Write};

use kubetrial_harness::driver::Secrets;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::prelude::*;

/// These log whole requests and responses, before anybody could know what in them is secret.
const INDISCREET: [&str; 5] = ["azure_core", "typespec", "kube_client", "h2", "rustls"];

pub(super) fn start(secrets: &Secrets) {
    let wanted = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off"));
    let discreet = filter_fn(|metadata| {
        !INDISCREET
            .iter()
            .any(|target| metadata.target().starts_with(target))
    });
    mask_panics(secrets.clone());
    let secrets = secrets.clone();
    let layer = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_writer(move || Masked(secrets.clone()));
    // A test program may have set up logging of its own.
    let _ = tracing_subscriber::registry()
        .with(layer.with_filter(wanted.and(discreet)))
        .try_init();
}

/// A failed assertion in a spec prints its values.
fn mask_panics(secrets: Secrets) {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let masked = secrets.redact_str(&panic.to_string());
        if masked == panic.to_string() {
            usual(panic);
        } else {
            super::say(masked);
        }
    }));
}

/// Each write is one whole message.
struct Masked(Secrets);

impl Write for Masked {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        io::stderr()
            .write_all(&self.0.redact(message))
            .map(|()| message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
