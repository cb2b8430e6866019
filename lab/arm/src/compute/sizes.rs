//! VM sizes, and the resource SKUs that describe them.

use serde_json::{Value, json};

use crate::{
    catalog::{LOCATIONS, ZONES},
    error::{Result, refuse},
    message::{Reply, Request},
    paging::page,
};

/// Sizes named `Standard_<before><cores><after>`.
struct Series {
    before: &'static str,
    after: &'static str,
    family: &'static str,
    cores: &'static [u64],
    gb_per_core: u64,
}

const fn series(
    before: &'static str,
    after: &'static str,
    family: &'static str,
    cores: &'static [u64],
    gb_per_core: u64,
) -> Series {
    Series {
        before,
        after,
        family,
        cores,
        gb_per_core,
    }
}

const USUAL: &[u64] = &[2, 4, 8, 16, 32, 64];

#[rustfmt::skip]
const SERIES: &[Series] = &[
    series("B", "s", "standardBSFamily", &[1, 2], 2),
    series("B", "ms", "standardBSFamily", &[2, 4, 8], 4),
    series("B", "s_v2", "standardBsv2Family", &[2, 4, 8], 4),
    series("D", "_v3", "standardDv3Family", USUAL, 4),
    series("D", "s_v3", "standardDSv3Family", USUAL, 4),
    series("D", "s_v4", "standardDSv4Family", USUAL, 4),
    series("D", "s_v5", "standardDSv5Family", USUAL, 4),
    series("D", "ds_v5", "standardDDSv5Family", USUAL, 4),
    series("D", "as_v5", "standardDASv5Family", USUAL, 4),
    series("D", "ps_v5", "standardDPSv5Family", USUAL, 4),
    series("DS", "_v2", "standardDSv2Family", &[1, 2], 3),
    series("E", "s_v3", "standardESv3Family", USUAL, 8),
    series("F", "s_v2", "standardFSv2Family", USUAL, 2),
    series("NC", "s_v3", "standardNCSv3Family", &[6, 12, 24], 18),
    series("NC", "as_T4_v3", "Standard NCASv3_T4 Family", &[4, 8, 16], 7),
    series("NV", "", "standardNVFamily", &[6, 12, 24], 9),
    series("NV", "s_v3", "standardNVSv3Family", &[12, 24, 48], 9),
];

fn sizes() -> impl Iterator<Item = (String, &'static Series, u64)> {
    SERIES.iter().flat_map(|series| {
        let Series { before, after, .. } = series;
        series
            .cores
            .iter()
            .map(move |&cores| (format!("Standard_{before}{cores}{after}"), series, cores))
    })
}

pub fn families() -> impl Iterator<Item = &'static str> {
    let mut families: Vec<_> = SERIES.iter().map(|series| series.family).collect();
    families.dedup();
    families.into_iter()
}

pub fn family_and_cores(size: &str) -> Result<(&'static str, u64)> {
    match sizes().find(|(name, ..)| name.eq_ignore_ascii_case(size)) {
        Some((_, series, cores)) => Ok((series.family, cores)),
        None => refuse(
            "InvalidParameter",
            format!(
                "The value '{size}' provided for the VM size is not valid. The resource SKUs API lists the valid sizes."
            ),
        ),
    }
}

pub fn list_skus(request: &Request) -> Result<Reply> {
    let wanted = request.filter("location eq").map(str::to_lowercase);
    let locations = wanted
        .as_deref()
        .map_or(LOCATIONS.to_vec(), |wanted| vec![wanted]);
    let skus = locations.into_iter().flat_map(|location| {
        sizes().map(move |size| (format!("{location}/{}", size.0), (location, size)))
    });
    page(request, skus, |(location, (name, series, cores))| {
        let burstable = series.before == "B";
        let capabilities = [
            ("vCPUs", cores.to_string()),
            ("MemoryGB", (cores * series.gb_per_core).to_string()),
            (
                "AcceleratedNetworkingEnabled",
                if burstable { "False" } else { "True" }.into(),
            ),
            (
                "CpuArchitectureType",
                if series.after.starts_with('p') {
                    "Arm64"
                } else {
                    "x64"
                }
                .into(),
            ),
        ];
        json!({
            "resourceType": "virtualMachines",
            "size": name.trim_start_matches("Standard_"),
            "name": name,
            "tier": "Standard",
            "family": series.family,
            "locations": [location],
            "locationInfo": [{"location": location, "zones": ZONES}],
            "capabilities": Value::from_iter(capabilities.map(|(name, value)| json!({"name": name, "value": value}))),
            "restrictions": [],
        })
    })
}
