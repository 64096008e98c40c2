// The paths that Istio's Pod specs and Envoy's config agree on. They are relative to the working directory.

export const WORKLOAD_SOCKET_DIRECTORY = "./var/run/secrets/workload-spiffe-uds";
export const FILE_SECRETS_SOCKET = "./var/run/secrets/credential-uds/files-socket";
export const CREDENTIAL_SOCKET = "./var/run/secrets/credential-uds/socket";
export const DEFAULT_CONFIG_PATH = "./etc/istio/proxy";

export function xdsSocketPath(configPath: string): string {
  return `${configPath.replace(/\/+$/, "")}/XDS`;
}

/** Holds keys, and the socket that changes state. The stock Pod mounts its parent in memory. */
export function privateDirectory(configPath: string): string {
  return `${configPath.replace(/\/+$/, "")}/holdfast`;
}
