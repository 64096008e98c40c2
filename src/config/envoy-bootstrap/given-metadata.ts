// The node metadata that users supply. istiod refuses a stream if a key that it knows has the wrong JSON type, so
// that is caught here, where the message can name the variable.
import type { Json, JsonObject } from "../../wire/standard.ts";
import type { ConfigContext } from "../context.ts";
import { describeValue, isObject, parseJson } from "../json.ts";
import { parseBoolean } from "../setting.ts";

export interface GivenMetadata {
  /** Every key, as it was given. */
  readonly all: JsonObject;
  /** The keys that istiod reads, in the form that it writes them. Empty and false ones are left out. */
  readonly known: JsonObject;
}

interface KeyType {
  readonly keys: string;
  readonly expected: string;
  /** Returns `undefined` for a value of the wrong type, and `null` for an empty one. */
  readonly read: (value: Json) => Json | undefined;
}

const META_PREFIX = "ISTIO_META_";
const JSON_PREFIX = "ISTIO_METAJSON_";

export function isStringMap(value: unknown): value is Record<string, string> {
  return isObject(value) && Object.values(value).every((item) => typeof item === "string");
}

export function givenText({ metadata }: { readonly metadata: GivenMetadata }, key: string): string | undefined {
  const value = metadata.known[key];
  return typeof value === "string" ? value : undefined;
}

function readStringBoolean(value: Json): Json | undefined {
  const parsed = typeof value === "string" ? parseBoolean(value) : undefined;
  if (parsed === undefined) return undefined;
  return parsed ? "true" : null;
}

function readPodPort(port: Json): JsonObject | undefined {
  if (!isObject(port)) return undefined;
  const { name = "", containerPort = 0, protocol = "" } = port;
  if (typeof name !== "string" || !Number.isInteger(containerPort) || typeof protocol !== "string") return undefined;
  return { ...(name && { name }), containerPort, protocol };
}

function readPodPorts(value: Json): Json | undefined {
  const given = typeof value === "string" ? parseJson(value) : undefined;
  if (given === null) return null;
  if (!Array.isArray(given)) return undefined;
  const ports = given.map(readPodPort);
  if (ports.includes(undefined)) return undefined;
  return ports.length > 0 ? JSON.stringify(ports) : null;
}

const KEY_TYPES: readonly KeyType[] = [
  {
    keys: `NAME NAMESPACE SERVICE_ACCOUNT OWNER APP_CONTAINERS NODE_NAME WORKLOAD_NAME INTERCEPTION_MODE
      ISTIO_VERSION ISTIO_REVISION ISTIO_PROXY_SHA MESH_ID CLUSTER_ID NETWORK REQUESTED_NETWORK_VIEW INSTANCE_IPS
      TLS_SERVER_CERT_CHAIN TLS_SERVER_KEY TLS_SERVER_ROOT_CERT TLS_CLIENT_CERT_CHAIN TLS_CLIENT_KEY
      TLS_CLIENT_ROOT_CERT BASE IDLE_TIMEOUT HTTP10 HTTP_PROXY_PORT STS_PORT GENERATOR DNS_PROXY_ADDR
      AUTO_REGISTER_GROUP WORKLOAD_ENTRY UNPRIVILEGED_POD CLOUDRUN_ADDR OUTLIER_LOG_PATH WORKLOAD_IDENTITY_SOCKET_FILE`,
    expected: "a string",
    read: (value) => (typeof value === "string" ? value || null : undefined),
  },
  {
    keys: `DNS_CAPTURE DNS_AUTO_ALLOCATE ENABLE_HBONE DISABLE_HBONE_SEND ENABLE_SELF_DISCOVERY METADATA_DISCOVERY
      INBOUND_LISTENER_EXACT_BALANCE OUTBOUND_LISTENER_EXACT_BALANCE EXIT_ON_ZERO_ACTIVE_CONNECTIONS
      ENVOY_SKIP_DEPRECATED_LOGS`,
    expected: 'the string "true" or "false"',
    read: readStringBoolean,
  },
  {
    keys: "ENVOY_STATUS_PORT ENVOY_PROMETHEUS_PORT ENVOY_SECURE_METRICS_PORT ENVOY_SECURE_MERGED_METRICS_PORT",
    expected: "a JSON number (the variable of this name, with no prefix, sets the port)",
    read: (value) => (Number.isInteger(value) ? value : undefined),
  },
  {
    keys: "LABELS STATIC_LABELS ANNOTATIONS PLATFORM_METADATA",
    expected: "a JSON object of strings",
    read: (value) => (isStringMap(value) ? value : undefined),
  },
  {
    keys: "PILOT_SAN",
    expected: "a JSON list of strings",
    read: (value) => (Array.isArray(value) && value.every((item) => typeof item === "string") ? value : undefined),
  },
  { keys: "PROXY_CONFIG", expected: "a JSON object", read: (value) => (isObject(value) ? value : undefined) },
  {
    keys: "POD_PORTS",
    expected: 'a string that holds a JSON list such as [{"containerPort":8080,"protocol":"TCP"}]',
    read: readPodPorts,
  },
];

/** Later sources win. */
function collect({ env, problems, proxyConfig }: ConfigContext): Map<string, { value: Json; source: string }> {
  const entries = new Map<string, { value: Json; source: string }>();
  for (const [name, value] of Object.entries(proxyConfig.proxyMetadata)) {
    if (!name.startsWith(META_PREFIX)) continue;
    entries.set(name.slice(META_PREFIX.length), { value, source: `ProxyConfig field proxyMetadata.${name}` });
  }
  for (const [key, value] of env.withPrefix(META_PREFIX)) {
    entries.set(key, { value, source: `variable ${META_PREFIX}${key}` });
  }
  for (const [name, text] of env.withPrefix(JSON_PREFIX)) {
    const source = `variable ${JSON_PREFIX}${name}`;
    const object = parseJson(text);
    if (isObject(object)) {
      for (const [key, value] of Object.entries(object)) entries.set(key, { value, source: `${source}, key ${key}` });
    } else if (text !== "") {
      const message = "expected a JSON object, so it is skipped";
      problems.warn({ source, message, remedy: 'Write it as {"KEY":"value"}, with double quotes.' });
    }
  }
  return entries;
}

export function readGivenMetadata(context: ConfigContext): GivenMetadata {
  const typeByKey = new Map(KEY_TYPES.flatMap((type) => type.keys.split(/\s+/).map((key) => [key, type] as const)));
  const entries = collect(context);
  const known: JsonObject = {};
  for (const [key, { value, source }] of entries) {
    // istiod matches these keys whatever their case.
    const type = typeByKey.get(key.toUpperCase());
    if (!type || value === null) continue;
    const read = type.read(value);
    if (read === undefined) {
      const message = `expected ${type.expected}, found ${describeValue(value)}`;
      context.problems.error({ source, message, remedy: "Correct or remove it: istiod would refuse this proxy." });
    } else if (read !== null) {
      known[key.toUpperCase()] = read;
    }
  }
  return { all: Object.fromEntries([...entries].map(([key, { value }]) => [key, value])), known };
}
