//! The logs of machines and pods.

use std::fs;
use std::path::{Path, PathBuf};

use kubetrial::json;
use libtest_mimic::Trial;

use crate::support::{Lab, Ran, files_in, kube_client, kube_get, kubetrial, wait_for};

pub fn tests() -> Vec<Trial> {
    tests![
        a_wrong_image_fails_the_run_and_host_logs_are_collected,
        a_machine_that_never_joined_gives_the_ends_of_its_logs,
        pods_beyond_the_streams_have_their_logs_too,
    ]
}

/// The folder of a run's only workload cluster.
pub fn cluster_folder(ran: &Ran) -> PathBuf {
    let mut folders = fs::read_dir(ran.artifacts().join("clusters"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    folders
        .find(|folder| !folder.ends_with("bootstrap"))
        .unwrap()
}

/// The contents of the files below `folder` whose names end with `ending`.
pub fn read(cluster: &Path, folder: &str, ending: &str) -> Vec<String> {
    let files = files_in(&cluster.join(folder)).into_iter();
    let files = files.filter(|file| file.to_str().unwrap().ends_with(ending));
    files
        .map(|file| fs::read_to_string(file).unwrap())
        .collect()
}

fn a_wrong_image_fails_the_run_and_host_logs_are_collected() {
    let lab = Lab::up("");
    let call = kubetrial("run --target azure --flavor windows-pool --wait grace=1s").against(&lab);
    let ran = call
        .env("IMAGE_TAG_CCM", "pr-7")
        .env("KUBETRIAL_EVIDENCE_MACHINES", "3")
        .run()
        .exits(101);
    let ran = ran.says("pr-7 was asked for").says("from 3 of 5 machines");
    let cluster = cluster_folder(&ran);
    // The control plane, and one machine of each pool.
    let count = |ending| read(&cluster, "", ending).len();
    let logs = [
        "/kubelet.log",
        "/containerd.log",
        "/cloud-init.log",
        "/cloud-init-output.log",
        "/cloudbase-init.log",
    ];
    assert_eq!(logs.map(count), [3, 3, 2, 2, 1]);
    assert!(read(&cluster, "machines", "/kubelet.log")[0].contains("kubelet has logged nothing"));
    assert_eq!(read(&cluster, "", ".missing.txt"), [""; 0]);
    for text in read(&ran.artifacts(), "", "") {
        assert!(
            !text.contains("serialconsole.log?"),
            "a blob's URL is in: {text}"
        );
    }
    assert_eq!(lab.groups(), [""; 0]);
}

fn a_machine_that_never_joined_gives_the_ends_of_its_logs() {
    let call = kubetrial("run --fault bootstrap-failure --flavor vmss --exact vmss::lb::external");
    let ran = call.env("WORKER_MACHINE_COUNT", "1").run().exits(101);
    let cluster = cluster_folder(&ran);
    let [output] = &read(&cluster, "machine-pools", "/cloud-init-output.log")[..] else {
        panic!("not one log in {:?}", files_in(&cluster));
    };
    let boot = read(&cluster, "machine-pools", "boot.log").concat();
    assert!(
        output.starts_with("[truncated") && output.contains(boot.lines().last().unwrap()),
        "{output}"
    );
}

fn pods_beyond_the_streams_have_their_logs_too() {
    const PODS: usize = 70;
    let lab = Lab::up("--flavor vmss");
    let (kubeconfig, labels) = (&lab.exports["KUBECONFIG"], json!({"app": "many"}));
    let path = "/apis/apps/v1/namespaces/kube-system/replicasets";
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "server", "image": "agnhost"}]}});
    let spec = json!({"replicas": PODS, "selector": {"matchLabels": labels}, "template": pod});
    let body = json!({"metadata": {"name": "many"}, "spec": spec}).to_string();
    let request = http::Request::post(path).body(body.into_bytes()).unwrap();
    let create = async { kube_client(kubeconfig).await.request_text(request).await };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(create).unwrap();
    wait_for("the pods", || {
        let set = kube_get(kubeconfig, &format!("{path}/many"));
        (set["status"]["readyReplicas"] == PODS).then_some(())
    });

    let call = kubetrial("run nodes::provider_ids --kubeconfig").arg(kubeconfig);
    let ran = call.against(&lab).run().exits(0);
    let logs = read(&cluster_folder(&ran), "kube-system", "/server.log");
    let whole = logs
        .iter()
        .filter(|log| log.matches("is simulated").count() == 1);
    assert_eq!(whole.count(), PODS);
}
