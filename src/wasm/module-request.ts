import type { Plugin, RemoteCode } from "./plugin.ts";

/** istiod passes these to the agent as variables of the module, which must not see them. */
export const AGENT_VARIABLE_PREFIX = "ISTIO_META_";
export const PULL_SECRET_VARIABLE = "ISTIO_META_WASM_IMAGE_PULL_SECRET";
const PULL_POLICY_VARIABLE = "ISTIO_META_WASM_IMAGE_PULL_POLICY";
const RESOURCE_VERSION_VARIABLE = "ISTIO_META_WASM_PLUGIN_RESOURCE_VERSION";
const DEFAULT_TIMEOUT_MS = 5000;

/** What one extension config wants fetched. Never log one: the URL and the secret can both hold credentials. */
export interface ModuleRequest {
  readonly resource: string;
  readonly resourceVersion: string;
  readonly url: string;
  /** SHA-256 of the module, or for OCI of its manifest. */
  readonly checksum: string | undefined;
  readonly timeoutMs: number;
  /** A Docker config file. */
  readonly pullSecret: string | undefined;
  readonly pullPolicy: string | undefined;
}

export function moduleRequest(resource: string, { variables }: Plugin, remote: RemoteCode): ModuleRequest {
  return {
    resource,
    resourceVersion: variables[RESOURCE_VERSION_VARIABLE] ?? "",
    url: remote.url,
    // Envoy's schema demands a checksum, so istiod writes this where there is none.
    checksum: remote.sha256 === "nil" ? undefined : remote.sha256.toLowerCase() || undefined,
    timeoutMs: remote.timeoutMs || DEFAULT_TIMEOUT_MS,
    pullSecret: variables[PULL_SECRET_VARIABLE],
    pullPolicy: variables[PULL_POLICY_VARIABLE],
  };
}

/** Without the login and the query, which is where a signed URL has its signature. */
export function printableUrl(url: string): string {
  return url.replace(/^([^/]*\/\/)[^/]*@/, "$1").replace(/[?#].*/s, "");
}
