import { AgentError } from "../base/errors.ts";

export const DOCKER_HUB = "index.docker.io";

export interface ImageReference {
  /** `host[:port]`. */
  readonly registry: string;
  readonly repository: string;
  /** A tag, or `sha256:` and a digest. */
  readonly version: string;
  /** In hex, where the reference has one. */
  readonly digest: string | undefined;
}

const REFERENCE = /^(?<name>[^@]+?)(?::(?<tag>\w[\w.-]{0,127}))?(?:@sha256:(?<digest>[0-9a-f]{64}))?$/;
const REGISTRY = /^([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?$/i;
const PATH_PART = /^[a-z0-9][a-z0-9._-]*$/;

/** Reads `oci://[registry/]repository[:tag][@sha256:digest]`, with Docker's defaults. */
export function parseImageReference(url: string): ImageReference {
  const { name = "", tag = "latest", digest } = REFERENCE.exec(url.replace(/^oci:\/\//, ""))?.groups ?? {};
  const parts = name.split("/");
  const named = parts.length > 1 && /[.:]|^localhost$/.test(parts[0] ?? "") ? parts.shift() : undefined;
  const registry = named === undefined || named === "docker.io" ? DOCKER_HUB : named;
  if (!REGISTRY.test(registry) || !parts.every((part) => PATH_PART.test(part))) {
    throw new AgentError("WASM_BAD_URL", "it is not an image reference", {
      remedy: "Write it like oci://registry.example/team/plugin:v1, with the repository in lower case.",
    });
  }
  if (registry === DOCKER_HUB && parts.length === 1) parts.unshift("library");
  return { registry, repository: parts.join("/"), version: digest ? `sha256:${digest}` : tag, digest };
}
