//! The emulator, held to recordings of real Azure by the replayer that comes with them.

// Helpers outside `#[test]` functions fail their test by unwrapping too.
#![allow(clippy::unwrap_used)]

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use kubetrial_arm_emulator::{Config, Emulator};
use libtest_mimic::{Arguments, Trial};
use rustls::pki_types::PrivateKeyDer;
use tokio::process::Command;

/// The least agreement, in percent.
const OUTCOMES: f64 = 99.0;
const FIELDS: f64 = 95.0;
const OPERATIONS_AND_ETAGS: f64 = 90.0;

fn main() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let shared = env::var_os("KUBETRIAL_SHARED").unwrap_or("../shared".into());
    let folder = checkout.join(shared).join("recordings");
    let absent = !folder.join("replay.py").is_file();
    let test = Trial::test("the_emulator_agrees_with_azure", || {
        check(&replay(folder));
        Ok(())
    });
    libtest_mimic::run(
        &Arguments::from_args(),
        vec![test.with_ignored_flag(absent)],
    )
    .exit();
}

/// The replayer's output: each difference, and then its table.
#[tokio::main]
async fn replay(folder: PathBuf) -> String {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key);
    let config = Config::new(Arc::new(tls.unwrap()));
    let emulator = Emulator::start(config.clone()).await.unwrap();

    let scratch = tempfile::tempdir().unwrap();
    let (certificate, exports) = (scratch.path().join("ca.crt"), scratch.path().join("env"));
    fs::write(&certificate, own.cert.pem()).unwrap();
    let variables = [
        (
            "AZURE_RESOURCE_MANAGER_ENDPOINT",
            emulator.endpoint().to_string(),
        ),
        ("AZURE_SUBSCRIPTION_ID", config.subscription),
        ("AZURE_TENANT_ID", config.tenant),
        ("AZURE_CLIENT_ID", config.principals[0].client_id.clone()),
        ("AZURE_CLIENT_SECRET", config.principals[0].secret.clone()),
        ("KUBETRIAL_CA_FILE", certificate.display().to_string()),
    ];
    let lines = variables.map(|(name, value)| format!("{name}='{value}'\n"));
    fs::write(&exports, lines.concat()).unwrap();

    tokio::spawn(boot_machines(emulator));
    let mut replayer = Command::new("python3");
    replayer
        .arg(folder.join("replay.py"))
        .arg(exports)
        .arg(folder)
        .arg("-v");
    let output = replayer.output().await.expect("cannot run python3");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// As the lab's hypervisor does. The spare instances of a scale set go only after they have booted.
async fn boot_machines(emulator: Emulator) {
    let (mut changes, mut booted) = (emulator.changes(), std::collections::HashSet::new());
    while changes.changed().await.is_ok() {
        for machine in emulator.machines() {
            if booted.insert(machine.vm_id) {
                emulator.report_boot(&machine.id, "", Ok(()));
            }
        }
    }
}

fn check(output: &str) {
    println!("{output}");
    let (_, table) = output.rsplit_once("async, etags\n").expect("no table");
    let (rows, summary) = table.trim_end().rsplit_once('\n').unwrap();
    // A row is a kind, its outcomes, its fields, and its operations and etags.
    let column = |index: usize| {
        let cells = rows
            .lines()
            .map(|row| row.split_whitespace().nth(index).unwrap());
        let counts = cells.map(|cell| {
            <[&str; 2]>::from(cell.split_once('/').unwrap())
                .map(|count| count.parse::<f64>().unwrap())
        });
        let [agreeing, all] = counts.fold([0.0; 2], |[a, b], [c, d]| [a + c, b + d]);
        100.0 * agreeing / all
    };
    let fields = summary.rsplit(' ').next().unwrap().trim_end_matches('%');
    for (what, share, least) in [
        ("outcomes", column(1), OUTCOMES),
        ("fields", fields.parse().unwrap(), FIELDS),
        ("operations and etags", column(3), OPERATIONS_AND_ETAGS),
    ] {
        println!("{what}: {share:.1}%");
        assert!(
            share >= least,
            "{share:.1}% of {what} agree, and {least}% must"
        );
    }
}
