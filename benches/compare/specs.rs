//! The specs that the benchmark runs. Its binary doubles as their test program.

use std::process::Stdio;
use std::time::{Duration, Instant};

use kubetrial::Exposure::Public;
use kubetrial::{Os, Result, Service, Spec, Suite, Trial, json};
use tokio::io::AsyncReadExt;

use crate::support::Call;

pub const AS_TEST_PROGRAM: &str = "KUBETRIAL_BENCH_PROGRAM";

pub fn program(line: &str) -> Call {
    Call::of(std::env::current_exe().unwrap(), line).env(AS_TEST_PROGRAM, "1")
}

pub fn suite() -> Suite {
    let specs = [
        Spec::new("bench::nothing", |_| async { Ok(()) }),
        Spec::new("bench::services", services),
        Spec::new("bench::latency", latency),
    ];
    Suite::new().specs(specs)
}

async fn services(t: Trial) -> Result {
    let (backend, count) = (
        t.backend("web", Os::Linux).await?,
        std::env::var("SERVICES")?.parse()?,
    );
    let services: Vec<Service> = (0..count)
        .map(|number: u32| Service::new(&format!("web-{number}"), &backend, Public))
        .collect();
    for service in &services {
        t.submit_service(service).await?;
    }
    for service in &services {
        t.expect_wired(service).await?;
    }
    Ok(())
}

/// The harness and kubectl wait for the same change: a Service going, once its last finalizer is lifted.
async fn latency(t: Trial) -> Result {
    let backend = t.backend("web", Os::Linux).await?;
    for number in 0..100 {
        let name = format!("web-{number}");
        let service = Service::new(&name, &backend, Public);
        t.apply_service(&service).await?;
        t.patch("v1", "Service", &name, &json!({"metadata": {"finalizers": ["example.com/hold", "service.kubernetes.io/load-balancer-cleanup"]}})).await?;
        let mut kubectl = tokio::process::Command::new("kubectl");
        let mut kubectl = kubectl
            .args([
                "wait",
                "--for=delete",
                "-n",
                t.namespace(),
                &format!("service/{name}"),
            ])
            .stdout(Stdio::piped())
            .spawn()?;
        let (ours, theirs, changed) = tokio::try_join!(
            async { t.delete_service(&service).await.map(|()| Instant::now()) },
            async {
                Ok(kubectl
                    .stdout
                    .as_mut()
                    .unwrap()
                    .read_u8()
                    .await
                    .map(|_| Instant::now())?)
            },
            async {
                // Time for kubectl to start watching, and for the provider to finish.
                tokio::time::sleep(Duration::from_millis(500)).await;
                let changed = Instant::now();
                t.patch(
                    "v1",
                    "Service",
                    &name,
                    &json!({"metadata": {"finalizers": null}}),
                )
                .await
                .map(|_| changed)
            },
        )?;
        kubectl.wait().await?;
        println!(
            "latency {} {}",
            (ours - changed).as_secs_f64(),
            (theirs - changed).as_secs_f64()
        );
    }
    Ok(())
}
