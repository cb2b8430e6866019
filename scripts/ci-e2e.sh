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

# Prow replaces the image's entrypoint, so nothing has started Docker's daemon.
start_docker() {
  local log="$ARTIFACTS/dockerd.log" deadline=$((SECONDS + 120)) daemon
  mkdir -p "$ARTIFACTS"
  # Not on the job's output: Prow waits until every writer has closed that.
  dockerd </dev/null >"$log" 2>&1 &
  daemon=$!
  until docker info >/dev/null 2>&1; do
    if ! kill -0 "$daemon" 2>/dev/null || ((SECONDS > deadline)); then
      echo "ERROR: dockerd did not start; it needs root in a privileged container. $log ends:" >&2
      tail -n 20 "$log" >&2
      kill "$daemon" 2>/dev/null || true
      exit 101
    fi
    sleep 0.2
  done
}

needs_docker() {
  [[ -z "${KUBETRIAL_MANAGEMENT_KUBECONFIG:-}" && "${KIND_EXPERIMENTAL_PROVIDER:-docker}" == docker ]] &&
    [[ ! " ${E2E_ARGS:-} $* " =~ \ --(management-)?kubeconfig[\ =] ]]
}

if needs_docker "$@" && command -v dockerd >/dev/null && ! docker info >/dev/null 2>&1; then
  start_docker
fi

# Prow signals only its direct child, so kubetrial must take this shell's place.
exec "$KUBETRIAL" run --target azure ${extra[@]+"${extra[@]}"} "$@"
