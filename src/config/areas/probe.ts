// What app probes and WorkloadEntry health checks have in common.
import type { ConfigContext } from "../context.ts";
import { isObject } from "../json.ts";
import { boolean } from "../setting.ts";

export const probeSettings = {
  legacyLocalhost: boolean(
    "REWRITE_PROBE_LEGACY_LOCALHOST_DESTINATION",
    "false",
    "Probes and health checks go to `localhost` instead of the workload's IP address.",
  ),
  keepAlive: boolean(
    "ENABLE_PROBE_KEEPALIVE_CONNECTIONS",
    "false",
    "HTTP app probes keep their connection between calls. HTTPS probes then use HTTP/1.1.",
  ),
  http2: boolean("ISTIO_ENABLE_HTTP2_PROBING", "true", "HTTPS app probes offer HTTP/2."),
};

export type Header = readonly [name: string, value: string];

export interface HttpProbe {
  readonly kind: "http";
  readonly host: string;
  readonly port: number;
  readonly secure: boolean;
  /** Starts with a slash, and is safe to put in a request line. */
  readonly path: string;
}

export interface TcpProbe {
  readonly kind: "tcp";
  readonly host: string;
  readonly port: number;
}

export interface GrpcProbe {
  readonly kind: "grpc";
  readonly host: string;
  readonly port: number;
  readonly service: string;
}

export type NetworkProbe = HttpProbe | TcpProbe | GrpcProbe;

export type Fields = Readonly<Record<string, unknown>>;

/** Thrown by the readers below, for their callers to report with the value's source. */
export class BadField extends Error {
  constructor(field: string, expected: string, found: unknown) {
    super(`expected ${field} to be ${expected}, found ${JSON.stringify(found) ?? "nothing"}`);
  }
}

export function fieldsOf(value: unknown, field: string): Fields {
  if (!isObject(value)) throw new BadField(field, "an object", value);
  return value;
}

/** An absent value is empty. */
export function textOf(value: unknown, field: string): string {
  if (value === undefined || value === null) return "";
  if (typeof value !== "string") throw new BadField(field, "a string", value);
  return value;
}

/** An absent value is 0. */
export function countOf(value: unknown, field: string): number {
  if (value === undefined || value === null) return 0;
  if (!Number.isInteger(value) || Number(value) < 0) throw new BadField(field, "a whole number, 0 or more", value);
  return Number(value);
}

export function portOf(value: unknown, field: string): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= 65535) return value;
  throw new BadField(field, "a number from 1 to 65535", value);
}

/** Escapes what could end a request line early, and changes nothing else: the app sees the path that was written. */
export function requestPath(path: string): string {
  const escape = (characters: string): string =>
    Buffer.from(characters).toString("hex").toUpperCase().replace(/../g, "%$&");
  const escaped = path.replace(/#[^]*/, "").replace(/[^!-~]+/g, escape);
  return escaped.startsWith("/") ? escaped : `/${escaped}`;
}

/** Where probes go, given the workload's address. */
export function probeHost({ env, listeners }: ConfigContext, workloadIp: string | undefined): string {
  if (env.get(probeSettings.legacyLocalhost)) return workloadIp?.includes(":") ? "::1" : listeners.localHost;
  return workloadIp || listeners.localHost;
}

/** Reads the action of a probe, which Kubernetes and Istio spell alike. */
export function readNetworkProbe(probe: Fields, host: string): NetworkProbe {
  const [kind, ...others] = ["httpGet", "tcpSocket", "grpc"].filter((name) => probe[name]);
  if (!kind || others.length > 0) {
    throw new BadField("the probe", "exactly one of httpGet, tcpSocket and grpc", Object.keys(probe));
  }
  const action = fieldsOf(probe[kind], kind);
  const port = portOf(action.port, `${kind}.port`);
  if (kind === "tcpSocket") return { kind: "tcp", host, port };
  if (kind === "grpc") return { kind: "grpc", host, port, service: textOf(action.service, "grpc.service") };
  const scheme = textOf(action.scheme, "httpGet.scheme").toUpperCase() || "HTTP";
  if (scheme !== "HTTP" && scheme !== "HTTPS") throw new BadField("httpGet.scheme", "HTTP or HTTPS", action.scheme);
  return {
    kind: "http",
    host,
    port,
    secure: scheme === "HTTPS",
    path: requestPath(textOf(action.path, "httpGet.path")),
  };
}
