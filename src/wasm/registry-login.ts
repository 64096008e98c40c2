import { AgentError } from "../base/errors.ts";
import { DOCKER_HUB } from "./image-reference.ts";

/** One entry of a Docker config file. Never log one. */
export interface Login {
  /** `user:password` in base64. */
  readonly basic?: string;
  /** Is exchanged for a bearer token. */
  readonly identityToken?: string;
  /** Is a bearer token. */
  readonly registryToken?: string;
}

type Entry = Partial<Record<"auth" | "username" | "password" | "identitytoken" | "registrytoken", unknown>>;

function entriesOf(dockerConfig: string, origin: string): [string, Entry | null][] {
  try {
    const { auths = {} } = JSON.parse(dockerConfig.trim()) as { auths?: Record<string, Entry | null> };
    return Object.entries(auths);
  } catch {
    // The parser's own message quotes the text.
    throw new AgentError("WASM_BAD_SECRET", `${origin} is not a Docker config in JSON`, {
      remedy: "Make the Secret with `kubectl create secret docker-registry`.",
    });
  }
}

/** Docker writes its keys as URLs, and Kubernetes as hosts. */
function registryOf(key: string): string {
  const host = key.replace(/^https?:\/\//, "").replace(/\/.*/, "");
  return host === "docker.io" ? DOCKER_HUB : host.toLowerCase();
}

export function findLogin(dockerConfig: string, origin: string, registry: string): Login {
  const entry = entriesOf(dockerConfig, origin).find(([key]) => registryOf(key) === registry.toLowerCase())?.[1];
  const text = (value: unknown): string | undefined => (typeof value === "string" && value !== "" ? value : undefined);
  const [username, password = ""] = [text(entry?.username), text(entry?.password)];
  const basic = username && Buffer.from(`${username}:${password}`).toString("base64");
  return {
    // `base64` breaks long lines.
    basic: text(entry?.auth)?.replace(/\s/g, "") ?? basic,
    identityToken: text(entry?.identitytoken),
    registryToken: text(entry?.registrytoken),
  };
}
