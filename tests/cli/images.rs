//! Programs out of OCI images, from a registry on loopback.

mod registry;
mod releases;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubetrial::{JsonExt, json};
use libtest_mimic::Trial;
use tempfile::TempDir;

use self::registry::{Image, PASSWORD, Registry, USER, digest_of};
use crate::support::{Call, NOWHERE, Ran, files_in, kubetrial, only_if};

pub fn tests() -> Vec<Trial> {
    let mut with_a_registry = tests![
        a_moved_tag_is_noticed_and_the_cache_serves_offline,
        an_index_gives_this_machines_program,
        what_does_not_match_its_digest_is_refused,
        a_hostile_layer_writes_nothing,
        concurrent_runs_download_once,
        dockers_stored_credentials_are_used,
        a_mirror_gets_only_its_own_credentials,
    ];
    with_a_registry.extend(releases::tests());
    let mut tests = only_if(registry::is_installed(), with_a_registry);
    tests.extend(tests![a_mistyped_file_is_not_looked_for_in_a_registry]);
    tests
}

/// A cache of the test's own, since its images bear the names of real ones.
struct Cache(TempDir);

impl Cache {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn call(&self, line: &str) -> Call {
        kubetrial(line)
            .env("KUBETRIAL_CACHE", self.path())
            .env("KUBETRIAL_BINARIES", "")
            .env("KUBETRIAL_MIRROR", format!("http://{NOWHERE}"))
            .env("DOCKER_CONFIG", ".")
    }

    /// Pulls `image` and runs its program. A [`build`] is then refused, so no lab has to start.
    fn try_out(&self, image: &str) -> Call {
        self.call(&format!("lab up --dir lab --ccm {image}"))
    }
}

/// An image whose program only says which build it is.
fn build(name: &str) -> Image {
    Image::new("/ccm")
        .layer(&[("ccm", "#!/bin/sh\necho the base\n")])
        .layer(&[("ccm", &format!("#!/bin/sh\necho {name}\n"))])
}

#[track_caller]
fn ran_build(ran: Ran, name: &str) -> Ran {
    ran.says(&format!("To --help it says \"{name}\"")).exits(2)
}

#[track_caller]
fn is_silent_on(ran: Ran, text: &str) -> Ran {
    assert!(!ran.output().contains(text), "{}", ran.output());
    ran
}

fn a_mistyped_file_is_not_looked_for_in_a_registry() {
    for (line, message) in [
        ("run --ccm bin/ccm", "--ccm bin/ccm: there is no such file"),
        ("run --ccm me/ccm:dev", "REGISTRY/NAME:TAG"),
        (
            "run --capz bin/manager",
            "--capz bin/manager: there is no such file",
        ),
        ("run --capz v1.26.0", "cluster-api-azure-controller:v1.26.0"),
        (
            "matrix --ccm old/ccm --ccm new/ccm",
            "there is no such file",
        ),
    ] {
        let cache = Cache::new();
        cache.call(line).run().says(message).exits(2);
        assert!(files_in(cache.path()).is_empty());
    }
}

fn a_moved_tag_is_noticed_and_the_cache_serves_offline() {
    let (mut registry, cache) = (Registry::open(), Cache::new());
    let image = format!("{}/ccm:dev", registry.host);
    let first = registry.push("ccm:dev", &build("first"));
    let pinned = format!("{image}@{}", first.text("/digest").unwrap());
    // The user's proxy is not for loopback.
    let call = cache
        .try_out(&image)
        .env("ALL_PROXY", format!("http://{NOWHERE}"));
    ran_build(call.run(), "first").says(&format!("Downloading {image} ("));
    is_silent_on(
        ran_build(cache.try_out(&image).run(), "first"),
        "Downloading",
    );

    registry.push("ccm:dev", &build("second"));
    is_silent_on(ran_build(cache.try_out(&image).run(), "second"), "warning");
    let mistyped = cache.try_out(&format!("{image}v")).run();
    mistyped.says("check the name and the tag").exits(2);

    registry.stop();
    ran_build(cache.try_out(&image).run(), "second").says("this is an old build");
    is_silent_on(ran_build(cache.try_out(&pinned).run(), "first"), "warning");
    let never_pulled = Cache::new().try_out(&image).run();
    never_pulled.says("KUBETRIAL_IMAGE_MIRROR").exits(101);
}

fn an_index_gives_this_machines_program() {
    let (registry, cache) = (Registry::open(), Cache::new());
    let foreign = || {
        let mut image = build("foreign");
        image.cpu = "s390x".into();
        image
    };
    registry.push_index("ccm:both", &[foreign(), build("ours")]);
    registry.push_index("ccm:other", &[foreign()]);
    let run = |tag| cache.try_out(&format!("{}/ccm:{tag}", registry.host)).run();
    ran_build(run("both"), "ours");
    for tag in ["other", "other-s390x"] {
        run(tag).says("it is built for [linux/s390x]").exits(2);
    }
}

fn what_does_not_match_its_digest_is_refused() {
    let (mut registry, cache) = (Registry::open(), Cache::new());
    let image = format!("{}/ccm:dev", registry.host);
    registry.push("ccm:dev", &build("old"));
    ran_build(cache.try_out(&image).run(), "old");

    let good = build("good");
    let index = registry.push_index("ccm:dev", &[build("good")]);
    let manifest = registry.push("ccm:plain", &good);
    let stored =
        |descriptor: &kubetrial::Value| registry.stored(descriptor.text("/digest").unwrap());
    let config: kubetrial::Value =
        serde_json::from_slice(&fs::read(stored(&manifest)).unwrap()).unwrap();
    let pinned = format!("{image}@{}", index.text("/digest").unwrap());
    let layer = registry.stored(&digest_of(&good.layers[1]));
    for (file, name) in [
        (stored(&index), &pinned),
        (stored(&manifest), &image),
        (stored(&config["config"]), &image),
        (layer, &image),
    ] {
        // One digit in JSON, or the time in gzip's header: all still parses.
        let original = fs::read(&file).unwrap();
        let mut altered = original.clone();
        let size = original.windows(6).position(|bytes| bytes == b"size\":");
        altered[size.map_or(4, |at| at + 7)] ^= 1;
        fs::write(&file, altered).unwrap();
        cache.try_out(name).run().says("Invalid digest").exits(101);
        fs::write(&file, original).unwrap();
    }

    // The tag is known to have moved, so the old build no longer stands in.
    registry.stop();
    cache
        .try_out(&image)
        .run()
        .says("does not serve it now")
        .exits(101);
}

fn a_hostile_layer_writes_nothing() {
    let (registry, around) = (Registry::open(), Cache::new());
    let image = build("hostile").layer(&[("../../../escaped", "text")]);
    registry.push("ccm:dev", &image);
    let call = around.try_out(&format!("{}/ccm:dev", registry.host));
    let cache = around.path().join("a/cache");
    let ran = call.env("KUBETRIAL_CACHE", &cache).run();
    ran.says("\"../../../escaped\" leads out of the image")
        .exits(101);
    for file in files_in(around.path()) {
        let is_lock = file
            .extension()
            .is_some_and(|extension| extension == "lock");
        assert!(
            is_lock || file.starts_with(cache.join("images/tags")),
            "{file:?}"
        );
    }
}

fn concurrent_runs_download_once() {
    let (registry, cache) = (Registry::open(), Cache::new());
    registry.push("ccm:dev", &build("shared"));
    let runs = [(); 4].map(|()| cache.try_out(&format!("{}/ccm:dev", registry.host)).start());
    let outputs = runs.map(|run| ran_build(run.finish(), "shared").output());
    assert_eq!(outputs.concat().matches("Downloading").count(), 1);
}

/// Docker's `config.json` after `docker login`.
fn signed_in(host: &str, password: &str) -> String {
    let auth = BASE64_STANDARD.encode(format!("{USER}:{password}"));
    json!({"auths": {host: {"auth": auth}}}).to_string()
}

fn dockers_stored_credentials_are_used() {
    let (registry, open) = (Registry::private(), Registry::open());
    let host = &registry.host;
    registry.push("ccm:dev", &build("private"));
    open.push("ccm:dev", &build("public"));
    let helpers = tempfile::tempdir().unwrap();
    let answer = json!({"Username": USER, "Secret": PASSWORD});
    for (name, script) in [
        (
            "good",
            format!("read host; [ \"$host\" = {host} ] && echo '{answer}'"),
        ),
        ("broken", format!("read host; echo {PASSWORD}; exit 1")),
    ] {
        let helper = helpers.path().join(format!("docker-credential-{name}"));
        fs::write(&helper, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let cache = Cache::new();
    let run = |host: &str, config: String| {
        let call = cache.try_out(&format!("{host}/ccm:dev"));
        let ran = call
            .env("PATH", helpers.path())
            .file("config.json", config)
            .run();
        is_silent_on(ran, PASSWORD)
    };
    for config in [
        signed_in(host, PASSWORD),
        json!({"credsStore": "good"}).to_string(),
        json!({"credsStore": "broken", "credHelpers": {host: "good"}}).to_string(),
    ] {
        ran_build(run(host, config), "private");
    }
    let broken = || json!({"credsStore": "broken"}).to_string();
    for (config, cause) in [
        ("{}".into(), "none are stored"),
        (signed_in(host, "wrong"), "refuses the stored credentials"),
        (broken(), "docker-credential-broken get` fails"),
        ("{".into(), "config.json: EOF"),
    ] {
        let ran = run(host, config).says(cause);
        ran.says(&format!("`docker login {host}`")).exits(2);
    }
    ran_build(run(&open.host, broken()), "public");

    let call = cache.try_out(&format!("{host}/ccm:dev"));
    fs::create_dir(call.dir.path().join(".docker")).unwrap();
    let home = call.dir.path().to_owned();
    let call = call.file(".docker/config.json", signed_in(host, PASSWORD));
    ran_build(
        call.env("DOCKER_CONFIG", "").env("HOME", home).run(),
        "private",
    );
}

fn a_mirror_gets_only_its_own_credentials() {
    let (mirror, cache) = (Registry::private(), Cache::new());
    mirror.push("copies/team/ccm:dev", &build("mirrored"));
    let run = |signed_in_to: &str| {
        (cache.try_out("example.invalid/team/ccm:dev"))
            .env("KUBETRIAL_IMAGE_MIRROR", format!("{}/copies", mirror.host))
            .file("config.json", signed_in(signed_in_to, PASSWORD))
            .run()
    };
    // The mirror would accept these.
    let refused = run("example.invalid").says("none are stored").exits(2);
    refused.says(&format!("as {}/copies/team/ccm:dev", mirror.host));
    ran_build(run(&mirror.host), "mirrored");
}
