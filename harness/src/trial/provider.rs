//! Restarts the provider, gives it other settings or another build, and cuts it off.

use kubetrial_model::check::baseline::Baseline;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use kubetrial_model::provider_config::{self, Written};
use kubetrial_model::steering::Wish;
use serde_json::Value;
use tokio::time::Instant;

use super::Trial;
use crate::cluster::{Provider, steering};
use crate::kubernetes::Kind;
use crate::settings::Wait;
use crate::{Error, Result, ensure};

impl Trial {
    /// Kills the provider and starts it again. Returns when it has gone over the spec's Services.
    pub async fn restart_provider(&self) -> Result {
        self.need_control("restart the provider")?;
        self.step("restart the provider");
        let since = self.replace_provider().await?;
        let names = self.settled_services();
        for name in names {
            self.await_sync(&name, since).await?;
        }
        Ok(())
    }

    /// Restarts the provider with `settings` laid over its `azure.json`, and over those of earlier
    /// calls. `null` removes a setting. The checks follow them, and they end with the spec.
    pub async fn set_provider_settings(&self, settings: &Value) -> Result {
        let Value::Object(settings) = settings else {
            return Err(Error::for_good("the provider's settings must be an object"));
        };
        let accepted = &self.0.context.settings.options.accepted_settings;
        provider_config::check_keys(settings, accepted).map_err(Error::for_good)?;
        self.step(format!(
            "give the provider {}",
            Value::from(settings.clone())
        ));
        self.steer(|wish| provider_config::lay_over(&mut wish.settings, settings))
            .await?;
        self.restart_provider().await
    }

    /// Restarts an out-of-tree provider with these flags after the lab's own, until the spec ends.
    pub async fn set_provider_flags(&self, flags: &[&str]) -> Result {
        self.need_out_of_tree()?;
        self.step(format!("give the provider {}", flags.join(" ")));
        self.steer(|wish| wish.flags = flags.iter().map(ToString::to_string).collect())
            .await?;
        self.restart_provider().await
    }

    /// Runs the build of `--upgrade-from` in place of the provider. Without one, the spec is skipped.
    pub async fn start_earlier_provider(&self) -> Result {
        let offer = self.0.cluster.steering.as_ref();
        if !offer.is_some_and(|offer| offer.has_earlier_build) {
            return Err(Error::skip("needs --upgrade-from"));
        }
        self.step("go back to the earlier build of the provider");
        self.steer(|wish| wish.earlier_build = true).await?;
        self.restart_provider().await
    }

    /// Runs the provider under test again, after [`Trial::start_earlier_provider`].
    pub async fn upgrade_provider(&self) -> Result {
        self.step("upgrade the provider");
        self.steer(|wish| wish.earlier_build = false).await?;
        let position = self.controls()?.position().await?;
        self.0.ledger.lock().upgraded_at = Some(position);
        self.restart_provider().await
    }

    /// Breaks an out-of-tree provider's watches, and refuses it any new connection to the API server.
    pub async fn cut_off_provider(&self) -> Result {
        self.need_out_of_tree()?;
        self.step("cut the provider off from the API server");
        self.steer(|wish| wish.cut_off = true).await
    }

    /// Ends [`Trial::cut_off_provider`]. The provider must list anew what it had watched.
    pub async fn reconnect_provider(&self) -> Result {
        self.step("let the provider reach the API server again");
        self.steer(|wish| wish.cut_off = false).await
    }

    /// Fails unless the spec may do `what` to the provider, and skips it where nothing can.
    pub(super) fn need_control(&self, what: &str) -> Result {
        if !self.0.liberties.controls_provider {
            return Err(Error::for_good(format!(
                "to {what}, the spec must state Need::ProviderControl (in YAML, `needs: [provider-control]`)"
            )));
        }
        ensure_offered(self.0.cluster.can_be_steered())
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.0.ledger.lock().wish.cut_off
    }

    /// Gives the provider back its own settings, flags and build.
    pub(super) async fn release_provider(&self) -> Result {
        let wish = std::mem::take(&mut self.0.ledger.lock().wish);
        if wish == Wish::default() {
            return Ok(());
        }
        self.step("clean up: start the provider as it was");
        self.steer(|_| ()).await?;
        self.replace_provider().await?;
        if !wish.settings.is_empty() {
            // What the settings had it tag stays so.
            *self.0.cluster.baseline.lock() = Baseline::of(&*self.arm().await?);
        }
        Ok(())
    }

    /// Returns when the new process runs, with the time at which the old one still did.
    pub(super) async fn replace_provider(&self) -> Result<Instant> {
        let (workload, since) = (self.workload(), Instant::now());
        let component = match self.0.cluster.provider {
            Provider::InTree(_) => "kube-controller-manager",
            _ => "cloud-controller-manager",
        };
        let pods = || {
            let mut pods = workload.controllers();
            pods.retain(|pod| pod.name().starts_with(component));
            pods
        };
        let old = pods();
        ensure!(!old.is_empty(), "no pod in kube-system runs {component}");
        for pod in &old {
            let path = Kind::core("Pod").path("kube-system", pod.name());
            workload.kube.delete(&path).await?;
        }
        let uid = |pod: &Value| pod["metadata"]["uid"].clone();
        let is_new = |pod: &Value| old.iter().all(|gone| uid(gone) != uid(pod));
        let running = || {
            let pods = pods();
            let ready = (pods.iter()).filter(|pod| is_new(pod) && has_condition(pod, "Ready"));
            ensure!(ready.count() >= old.len(), "its new pod is not Ready");
            Ok(since)
        };
        let waiting = self.waiting(Wait::Controllers, "the provider to start again");
        waiting.watching(&workload.pods).until_seen(running).await
    }

    async fn steer(&self, change: impl FnOnce(&mut Wish)) -> Result {
        self.need_control("change how the provider runs")?;
        let wish = {
            let mut ledger = self.0.ledger.lock();
            change(&mut ledger.wish);
            ledger.wish.clone()
        };
        steering::ask(&self.workload().kube, &self.0.timeouts, wish.clone()).await?;
        self.expect_settings(&wish.settings);
        Ok(())
    }

    fn expect_settings(&self, overlay: &Written) {
        let (cluster, options) = (&self.0.cluster, &self.0.context.settings.options);
        let mut written = cluster.written_settings.clone();
        if !overlay.is_empty() {
            provider_config::lay_over(written.get_or_insert_default(), overlay);
        }
        let config = (cluster.provider).config(written.as_ref(), &options.accepted_settings);
        if let Some((group, config)) = cluster.group.as_ref().zip(config.as_ref().ok()) {
            config.other_groups().for_each(|name| group.include(name));
        }
        let earlier = std::mem::replace(&mut *cluster.provider_config.lock(), config);
        self.0.ledger.lock().earlier_configs.extend(earlier);
    }

    fn need_out_of_tree(&self) -> Result {
        match self.0.cluster.provider {
            Provider::OutOfTree(_) => Ok(()),
            _ => Err(Error::skip("needs an out-of-tree provider")),
        }
    }
}

pub(super) fn ensure_offered(is_offered: bool) -> Result {
    match is_offered {
        true => Ok(()),
        false => Err(Error::skip(format!("needs {}", crate::need::CONTROL))),
    }
}
