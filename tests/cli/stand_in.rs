//! The stand-in, held to what the real controllers were seen to do.

mod facts;
mod recording;
mod specimen;
mod v1beta2;

use libtest_mimic::Trial;

use self::facts::Facts;
use self::recording::Recording;
use self::specimen::Specimen;
use crate::support::{Lab, only_if, shared};

/// What may differ in ARM: values that each resource draws for itself.
const OWN_IN_ARM: &[&str] = &[
    "/etag",
    "/resourceGuid",
    "/vmId",
    "/uniqueId",
    "/timeCreated",
    // An instance's disk is named after the unique id of its scale set.
    "/osDisk/name",
    "/osDisk/managedDisk/id",
    "/macAddress",
    "/ipAddress",
    "/privateIPAddress",
    "/keyData",
    "/capz-custom-data-hash",
    // They hold a hash of the subscription.
    "/domainNameLabel",
    "/fqdn",
    // Any zone may get the first machine.
    "virtualMachines/cluster-control-plane-*/zones",
    "disks/cluster-control-plane-*_OSDisk/zones",
];

/// What is not compared in statuses. The stand-in has only the last.
const LEFT_OUT_OF_STATUSES: &[&str] = &[
    "/addresses",
    "/nodeInfo",
    "/certificatesExpiryDate",
    "/lastUpdated",
    "/uid",
    "/infrastructureMachineKind",
    // It counts edits of the spec, of which the real controllers make more.
    "/observedGeneration",
];

/// The kinds whose status the stand-in writes. It has no Machines for a pool's instances.
const KINDS: [&str; 8] = [
    "AzureCluster",
    "AzureMachine",
    "AzureMachinePool",
    "Cluster",
    "KubeadmControlPlane",
    "Machine",
    "MachineDeployment",
    "MachinePool",
];

pub fn tests() -> Vec<Trial> {
    let recorded = shared().is_some_and(|folder| folder.join("real-capz").is_dir());
    only_if(recorded, tests![every_flavor_matches_the_real_controllers])
}

fn every_flavor_matches_the_real_controllers() {
    let lab = Lab::up("");
    let mut differences = Vec::new();
    for (flavor, version) in [
        ("vmss", "v1beta1"),
        ("vmss-dual-stack", "v1beta1"),
        ("vmss-ipv6", "v1beta2"),
        ("windows-pool", "v1beta1"),
        ("standalone-vms", "v1beta1"),
        ("standalone-vms", "v1beta2"),
    ] {
        let real = Recording::of(flavor);
        let ours = Specimen::provision(&lab, &real, version);
        let in_arm = Facts::of_resources(&lab, &real.replay(&lab), &real.cluster)
            .differences(&Facts::of_resources(&lab, &real.cluster, &real.cluster));
        let in_statuses = Facts::of_statuses(&real.objects(version), &real.cluster)
            .differences(&Facts::of_statuses(&ours.objects(), &real.cluster));
        let found = in_arm.into_iter().chain(in_statuses);
        differences.extend(found.map(|line| format!("{flavor} {version}: {line}")));
        ours.delete();
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
