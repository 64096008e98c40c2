import type { JsonObject } from "../wire/standard.ts";
import type { Environment } from "./environment.ts";
import type { Problems } from "./problems.ts";

export type ProxyType = "sidecar" | "router" | "waypoint";

/** The arguments of `proxy` and `bootstrap`. */
export interface ProxyFlags {
  readonly type: string;
  readonly domain: string;
  readonly meshConfig: string;
  readonly proxyLogLevel: string;
  readonly proxyComponentLogLevel: string;
  readonly outlierLogPath: string;
  readonly concurrency: number;
  readonly templateFile: string;
  readonly serviceCluster: string;
  readonly stsPort: number;
  readonly logAsJson: boolean;
  /** The flags that were given and have no effect, unknown ones included. */
  readonly ignored?: readonly string[];
}

/** ProxyConfig with every layer merged. Paths stay as given, relative to the working directory. */
export interface ProxyConfig {
  readonly discoveryAddress: string;
  readonly controlPlaneAuthPolicy: "NONE" | "MUTUAL_TLS";
  readonly configPath: string;
  readonly binaryPath: string;
  readonly drainDurationMs: number;
  readonly terminationDrainDurationMs: number;
  readonly proxyAdminPort: number;
  /** 0 turns the status server off. */
  readonly statusPort: number;
  /** 0 passes no flag to Envoy. */
  readonly concurrency: number;
  readonly customConfigFile: string;
  readonly proxyMetadata: Readonly<Record<string, string>>;
  /** All of it, type-checked, in canonical proto JSON: camelCase, enum names, `"45s"`, zero values left out. */
  readonly json: JsonObject;
  /** The `source` of a problem with a field such as `tracing.zipkin`: it names the layer that set the field. */
  readonly sourceOf: (path: string) => string;
}

export interface Workload {
  readonly type: ProxyType;
  /** `type~IP~pod.namespace~domain`. */
  readonly nodeId: string;
  readonly name: string;
  readonly namespace: string;
  readonly serviceAccount: string;
  readonly domain: string;
  readonly clusterId: string;
  /** `INSTANCE_IP`, which may be empty. */
  readonly instanceIp: string;
  readonly ips: readonly string[];
  readonly ipv6Only: boolean;
  /** From the Downward API files. Absent where there is no file. */
  readonly labels: Readonly<Record<string, string>> | undefined;
  readonly annotations: Readonly<Record<string, string>>;
}

/** Where the sidecar's parts listen, and so where they reach each other. */
export interface Listeners {
  /** `127.0.0.1` or `::1`: the host of Envoy's admin port. */
  readonly localHost: string;
  /** `HOLDFAST_BIND_ADDRESS`: the one address that takes the place of the wildcard. */
  readonly bindAddress: string | undefined;
  /** Envoy's own listeners bind both address families. */
  readonly dualStack: boolean;
  /** Where to reach the status server. */
  readonly statusHost: string;
  /** Where to reach Envoy's Prometheus port. */
  readonly envoyPrometheusHost: string;
  readonly envoyStatusPort: number;
  readonly envoyPrometheusPort: number;
  /** The secure metrics ports that are set. */
  readonly secureMetricsPorts: readonly number[];
}

/** What each area of `areas/` reads its slice from. A bad value is reported to `problems`, never thrown. */
export interface ConfigContext {
  readonly env: Environment;
  readonly problems: Problems;
  readonly flags: ProxyFlags;
  readonly proxyConfig: ProxyConfig;
  readonly workload: Workload;
  readonly listeners: Listeners;
  readonly compliancePolicy: "" | "fips-140-2" | "fips-140-3" | "pqc";
}
