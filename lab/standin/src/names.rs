//! How Cluster API and CAPZ derive one name from another.

use uuid::Uuid;

/// `base` with a random suffix, within 63 characters, as Kubernetes generates names.
pub fn generated(base: &str) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let random = Uuid::new_v4().into_bytes().into_iter().take(5);
    let suffix = random.map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]));
    base.chars().take(57).chain(['-']).chain(suffix).collect()
}

fn last_five(name: &str) -> String {
    name.chars()
        .skip(name.chars().count().saturating_sub(5))
        .collect()
}

/// Windows allows a computer name 15 characters.
pub fn vm(machine: &str, windows: bool) -> String {
    if !windows || machine.len() <= 15 {
        return machine.to_owned();
    }
    let start: String = machine.chars().take(9).collect();
    format!(
        "{}-{}",
        start.strip_suffix('-').unwrap_or(&start),
        last_five(machine)
    )
}

/// Of Windows' 15 characters, an instance's suffix takes six.
pub fn scale_set(pool: &str, windows: bool) -> String {
    if windows && pool.len() > 9 {
        format!("win-{}", last_five(pool))
    } else {
        pool.to_owned()
    }
}

/// A DNS label that differs between subscriptions and resource groups.
pub fn dns_label(cluster: &str, subscription: &str, group: &str, address: &str) -> String {
    let fnv1a = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = format!("{subscription}/{group}/{address}")
        .bytes()
        .fold(0x811c_9dc5, fnv1a);
    format!("{cluster}-{hash:x}").to_lowercase()
}

/// The cloud provider spells a resource group in lower case, and Nodes are matched by this string.
pub fn provider_id(resource: &str) -> String {
    let mut segments: Vec<_> = resource.split('/').map(str::to_owned).collect();
    if let Some(group) = segments.get_mut(4) {
        *group = group.to_lowercase();
    }
    format!("azure://{}", segments.join("/"))
}

/// In the form of a bootstrap token. The lab's machines do not check it.
pub fn join_token() -> String {
    let random = Uuid::new_v4().simple().to_string();
    format!("{}.{}", &random[..6], &random[16..])
}

/// Meets Azure's complexity rule. Nobody needs to know it.
pub fn admin_password() -> String {
    format!("Kt!{}", Uuid::new_v4().simple())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_names_are_shortened_only_over_the_limit() {
        assert_eq!(vm("sample-md-win-b2c4d-x7k2p", true), "sample-md-x7k2p");
        assert_eq!(vm("capz-e2e-md-win-x7k2p", true), "capz-e2e-x7k2p");
        assert_eq!(vm("exactly-15-long", true), "exactly-15-long");
        assert_eq!(
            vm("sample-md-0-b2c4d-x7k2p", false),
            "sample-md-0-b2c4d-x7k2p"
        );
        assert_eq!(scale_set("sample-mp-win", true), "win-p-win");
        assert_eq!(scale_set("nine-long", true), "nine-long");
        assert_eq!(scale_set("sample-mp-0", false), "sample-mp-0");
    }

    #[test]
    fn generated_names_fit_a_label() {
        assert_eq!(generated(&"x".repeat(80)).len(), 63);
    }

    #[test]
    fn provider_ids_lower_only_the_group() {
        assert_eq!(
            provider_id(
                "/subscriptions/s/resourceGroups/My-Group/providers/Microsoft.Compute/virtualMachines/Vm"
            ),
            "azure:///subscriptions/s/resourceGroups/my-group/providers/Microsoft.Compute/virtualMachines/Vm"
        );
    }
}
