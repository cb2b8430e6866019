#!/usr/bin/env bash
# Runs kubetrial on the subscription of the environment, as a CI job's command.
# Its arguments, and those in E2E_ARGS, go to `kubetrial run`. KUBETRIAL names a built binary.
set -euo pipefail

: "${AZURE_SUBSCRIPTION_ID:?set it, with the other variables that docs/azure.md lists}"
export ARTIFACTS="${ARTIFACTS:-$PWD/_artifacts}"

if [[ -z "${KUBETRIAL:-}" ]]; then
  checkout="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
  target="${CARGO_TARGET_DIR:-$checkout/target}"
  cargo build --locked --manifest-path "$checkout/Cargo.toml" --target-dir "$target" --bin kubetrial
  KUBETRIAL="$target/debug/kubetrial"
fi
read -r -a extra <<<"${E2E_ARGS:-}"

# Prow signals only its direct child, so kubetrial must take this shell's place.
exec "$KUBETRIAL" run --target azure ${extra[@]+"${extra[@]}"} "$@"
