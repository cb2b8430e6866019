//! VM sizes: what a name says of a machine, by Azure's naming convention.

use std::sync::LazyLock;

use crate::error::{Result, refuse};

/// The sizes that are listed, without `Standard_`. Braces hold alternatives.
const LISTED: &str = "
    A{1,2,4,8}_v2  A{2,4,8}m_v2
    B1{ls,s,ms}  B2s  B{2,4,8,12,16,20}ms  B2{,a,p}ts_v2  B{2,4,8,16,32}{,a}{,l}s_v2  B{2,4,8,16}p{,l}s_v2
    D{,S}{1,2,3,4,11,12,13,14}  D{,S}{1,2,3,4,5,11,12,13,14,15}_v2  DS{11-1,12-1,12-2,13-2,13-4,14-4,14-8}_v2
    D{2,4,8,16,32,48,64}{,s}_v3  D{2,4,8,16,32,48,64}{,d}{,s}_v4  D{2,4,8,16,32,48,64,96}a{,s}_v4
    D{2,4,8,16,32,48,64,96}{,d,s,ds,ls,lds,as,ads}_v5  D{2,4,8,16,32,48,64}p{,l}{,d}s_v5
    D{2,4,8,16,32,48,64,96}{,a,p}{,l}{,d}s_v6  D128{,l}{,d}s_v6  D192{,d}s_v6
    D{2,4,8,16,32,48,64,96,128,160}a{,l}{,d}s_v7  D{2,4,8,16,32,48,64,96,128,192}{,l}{,d}s_v7
    DC{1,2,4}s_v2  DC8_v2  DC{1,2,4,8,16,24,32,48}{,d}s_v3  DC{2,4,8,16,32,48,64,96}{a,e}{,d}s_v{5,6}
    DC{4,8,16,32,48,64,96}a{,d}s_cc_v5
    E{2,4,8,16,20,32,48,64,64i}{,s}_v3  E{2,4,8,16,20,32,48,64}{,d}{,s}_v4  E80i{,d}s_v4
    E{2,4,8,16,20,32,48,64,96}a{,s}_v4  E{2,4,8,16,20,32,48,64,96}{,d,s,ds,as,ads}_v5
    E104i{,d}{,s}_v5  E112i{a,b}{,d}s_v5  E{2,4,8,16,32,48,64,96}b{,d}s_v5  E{2,4,8,16,20,32}p{,d}s_v5
    E{2,4,8,16,20,32,48,64,96}{,a}{,d}s_v6  E{2,4,8,16,32,48,64,96}p{,d}s_v6  E{128,192i}{,d}s_v6
    E{2,4,8,16,32,48,64,96,128,160}a{,d}s_v7  E{2,4,8,16,20,32,48,64,96,128,192}{,d}s_v7
    E{4-2,8-2,8-4,16-4,16-8,32-8,32-16,64-16,64-32}{s_v3,s_v4,ds_v4,as_v4,s_v5,ds_v5,as_v5,ads_v5,s_v6,ds_v6}
    E96-{24,48}{as_v4,s_v5,ds_v5,as_v5,ads_v5,s_v6,ds_v6,ads_v6}
    EC{2,4,8,16,20,32,48,64,96,96i}a{,d}s_v5  EC{2,4,8,16,32,48,64,96}a{,d}s_v6  EC{2,4,8,16,32,48,64}e{,d}s_v{5,6}
    EC{4,8,16,20,32,48,64,96}a{,d}s_cc_v5
    F{1,2,4,8,16}{,s}  F{2,4,8,16,32,48,64,72}s_v2  F{2,4,8,16,32,48,64}a{,l,m}s_v6
    F{1,2,4,8,16,32,48,64,80}a{,l,m}{,d}s_v7  FX{4,12,24,36,48}mds  FX{2,4,8,12,16,24,32,48,64,96}m{,d}s_v2
    G{,S}{1,2,3,4,5}  HB60rs  HB120{,-16,-32,-64,-96}rs_v{2,3}  HB176{,-24,-48,-96,-144}rs_v4
    HC44{,-16,-32}rs  HX176{,-24,-48,-96,-144}rs
    L{4,8,16,32}s  L{8,16,32,48,64,80}{s_v2,s_v3,as_v3}  L{2,4,8,16,32,48,64,80,96}{,a}s_v4  L{2,4,8,12,16,24,32}aos_v4
    M{8,16}ms  M32{ls,ms,ts}  M64ls  M{64,128}{,m,s,ms}  M{208,416}{,m}s_v2  M{64,128,192i}{,d}{,m}s_v2  M32{,d}ms_v2
    M{12,24}{,d}s_v3  M{48,96}{,d}s_1_v3  M96{,d}s_2_v3  M176{,d}s_{3,4}_v3
    M{16,32,48,64,96,128,176}b{,d}s_v3
    NC{6,12,24,24r}{,s_v2,s_v3}  NC{4,8,16,64}as_T4_v3  NC{24,48,96}ads_A100_v4  NC{40ads,80adis}_H100_v5  NCC40ads_H100_v5
    ND{6,12,24,24r}s  ND40rs_v2  ND96asr_v4  ND96amsr_A100_v4  ND96isr_{H100,H200,MI300X}_v5  ND128isr_NDR_GB200_v6
    NG{8ads,16ads,32ads,32adms}_V620_v1  NP{10,20,40}s
    NV{6,12,24}{,s_v2}  NV{12,24,48}s_v3  NV{4,8,16,32}as_v4  NV{6ads,12ads,18ads,36ads,36adms,72ads}_A10_v5
    NV{4ads,8ads,12ads,24ads,28adms}_V710_v5
    D{,S}{2,3,4,5,11,12,13,14}_v2_Promo  {D,E}{2,4,8,16,32,48,64,96,128}n{,d}s_v6  D{2,4,8,16,32,48,64,96,128}nl{,d}s_v6
    DC128e{,d}s_v6  EC128{,i}e{,d}s_v5  E96ias_v4  E128-{32,64}{,d}s_v6
    E{4-2,8-2,8-4,16-4,16-8,32-8,32-16,64-16,64-32,96-24,96-48,128-32,128-64}a{,d}s_v7
    F{2-1,4-1,4-2,8-2,8-4,16-4,16-8,32-8,32-16,64-16,64-32}am{,d}s_v7
    FX{4-2,8-2,8-4,12-6,16-4,16-8,24-6,24-12,32-8,32-16,48-12,48-24,64-16,64-32,96-24,96-48}m{,d}s_v2
    GS{4-4,4-8,5-8,5-16}  HB368{,-48,-96,-144,-192,-240,-288,-336}rs_v5
    M{8-2,8-4,16-4,16-8,32-8,32-16,64-16,64-32,128-32,128-64}ms  M416-208{,m}s_v2  M416s_{8,9,10}_v2
    M{64,64-32}bds_1_v3  M{96,96-48}bds_2_v3  M{128,128-64}bds_3_v3  M{176,176-88}bds_4_v3  M{128-64,176-88}b{,d}s_v3
    M416bs_v3  M416{,d}s_{6,8,9,10,12}_v3  M{624,832}{,d}s_12_v3  M832i{,d}s_16_v3
    NC{8,16,32}ads_A10_v4  NC{24l,36,36l,72,72l,144,144l,288,288l}ds_xl_RTXPRO6000BSE_v6
    ND96is_MI300X_v5  ND128isr_GB300_v6  PB6s
";

/// `Standard_<series><cores>[-<usable cores>]<features>[_<accelerator>][_v<version>]`.
pub struct Size {
    pub name: String,
    /// Such as `D` or `NC`.
    series: String,
    /// One letter each, such as `s` for premium storage.
    features: String,
    version: u32,
    pub cores: u64,
    /// Its name in the usages API.
    pub family: String,
}

impl Size {
    /// Any name that follows the convention is a size, listed or not.
    pub fn named(name: &str) -> Result<Self> {
        match Self::parse(name) {
            Some(size) => Ok(size),
            None => refuse(
                "InvalidParameter",
                format!(
                    "The value '{name}' provided for the VM size is not valid. The resource SKUs API lists the valid sizes."
                ),
            ),
        }
    }

    pub fn listed() -> &'static [Size] {
        static SIZES: LazyLock<Vec<Size>> = LazyLock::new(|| {
            let names = LISTED.split_whitespace().flat_map(expand);
            let sizes = names.filter_map(|name| Size::parse(&format!("Standard_{name}")));
            sizes.collect()
        });
        &SIZES
    }

    fn parse(name: &str) -> Option<Self> {
        let lower = name.to_ascii_lowercase();
        let mut parts = lower.strip_prefix("standard_")?.split('_');
        let first = parts.next()?;
        let (series, rest) = first.split_at(first.find(|c: char| c.is_ascii_digit())?);
        let features = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
        let number = rest.strip_suffix(features)?.split('-').next()?;
        let mut version = 1;
        for part in parts {
            match part.strip_prefix('v').map(str::parse) {
                Some(Ok(number @ 1..100)) => version = number,
                _ if !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric()) => {}
                _ => return None,
            }
        }
        let letters = |text: &str| text.chars().all(|c| c.is_ascii_lowercase());
        let known = series.starts_with(['a', 'b', 'd', 'e', 'f', 'g', 'h', 'l', 'm', 'n', 'p']);
        if !known || series.len() > 3 || !letters(series) || !letters(features) {
            return None;
        }
        // The oldest series have premium storage in their name, and a rank for a number.
        let (series, features) = match series.strip_suffix('s') {
            Some(series) => (series, "s"),
            None => (series, features),
        };
        let cores = match (series, version, number.parse::<u16>().ok()?) {
            (_, _, 0) => return None,
            ("d", 1 | 2, rank @ 1..=5) => 1 << (rank - 1),
            ("d", 1 | 2, rank @ 11..=14) => 1 << (rank - 10),
            ("d", 2, 15) => 20,
            ("g", 1, rank @ 1..=5) => 1 << rank,
            (_, _, cores) => cores.into(),
        };
        let series = series.to_uppercase();
        let marks = match (series.as_str(), version) {
            ("A", _) => String::new(),
            ("B", 1) => "S".into(),
            _ => features.to_uppercase(),
        };
        let family = match version {
            1 => format!("standard{series}{marks}Family"),
            _ => format!("standard{series}{marks}v{version}Family"),
        };
        Some(Self {
            name: name.into(),
            series,
            features: features.into(),
            version,
            cores,
            family,
        })
    }

    fn has(&self, feature: char) -> bool {
        self.features.contains(feature)
    }

    /// The usual ratio of its series, so only near the truth for some.
    pub fn memory_gb(&self) -> u64 {
        let per_core = match self.series.as_str() {
            "B" if self.has('t') || self.cores == 1 && !self.has('m') => return 1,
            "M" => 16,
            "A" if self.has('m') => 8,
            "A" => 2,
            "B" if self.version == 1 && !self.has('m') => 2,
            "F" if self.version < 6 => 2,
            _ if self.has('l') => 2,
            "B" | "D" | "DC" => 4,
            "F" if !self.has('m') => 4,
            _ => 8,
        };
        self.cores * per_core
    }

    pub fn has_premium_storage(&self) -> bool {
        self.has('s')
    }

    /// An ephemeral OS disk lies on local storage, which from version 4 on is a feature.
    pub fn has_ephemeral_disk(&self) -> bool {
        let local = match (self.series.as_str(), self.version) {
            ("B", version) => version == 1,
            ("D" | "E", 4) if self.has('a') => true,
            ("D" | "DC" | "E" | "EC" | "F", 4..) => self.has('d'),
            _ => true,
        };
        local && self.has_premium_storage()
    }

    pub fn has_accelerated_networking(&self) -> bool {
        match (self.series.as_str(), self.version) {
            ("A", _) => false,
            ("B", 1) => self.cores >= 12,
            _ => true,
        }
    }

    pub fn architecture(&self) -> &'static str {
        if self.has('p') { "Arm64" } else { "x64" }
    }

    pub fn confidential_computing(&self) -> Option<&'static str> {
        match self.series.as_str() {
            "DC" | "EC" | "NCC" if self.has('a') => Some("SNP"),
            "DC" | "EC" if self.has('e') => Some("TDX"),
            _ => None,
        }
    }
}

/// `a{b,c}` is `ab` and `ac`.
fn expand(pattern: &str) -> Vec<String> {
    let braces = pattern.split_once('{');
    let Some((before, (choices, after))) =
        braces.and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return vec![pattern.into()];
    };
    let ends = expand(after);
    let starts = choices.split(',').map(|choice| format!("{before}{choice}"));
    starts
        .flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_listed_name_is_a_size_of_its_own() {
        let names: BTreeSet<_> = Size::listed().iter().map(|size| &size.name).collect();
        let written = LISTED.split_whitespace().flat_map(expand).count();
        assert_eq!(names.len(), written);
    }

    #[test]
    fn a_name_gives_cores_memory_and_family() {
        for (name, cores, memory, family) in [
            ("Standard_A4_v2", 4, 8, "standardAv2Family"),
            ("Standard_B2s", 2, 4, "standardBSFamily"),
            ("Standard_B2ms", 2, 8, "standardBSFamily"),
            ("standard_d2s_v3", 2, 8, "standardDSv3Family"),
            ("Standard_D8lds_v5", 8, 16, "standardDLDSv5Family"),
            ("Standard_E16-4s_v3", 16, 128, "standardESv3Family"),
        ] {
            let size = Size::named(name).unwrap();
            let found = (size.cores, size.memory_gb(), size.family.as_str());
            assert_eq!(found, (cores, memory, family), "{name}");
        }
        for (name, cores) in [("D3_v2", 4), ("DS13_v2", 8), ("NV12ads_V710_v5", 12)] {
            assert_eq!(
                Size::named(&format!("Standard_{name}")).unwrap().cores,
                cores
            );
        }
    }

    #[test]
    fn a_malformed_name_is_refused() {
        for name in [
            "",
            "D2s_v3",
            "Standard_",
            "Standard_Z9",
            "Standard_Ds_v3",
            "Standard_D2s-v3",
            "Standard_D2s_",
        ] {
            assert!(Size::named(name).is_err(), "{name}");
        }
    }
}
