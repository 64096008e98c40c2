import { isIPv4 } from "node:net";
import { canonicalIp, isLoopback } from "../addresses.ts";
import type { ConfigContext, Listeners, ProxyConfig } from "../context.ts";
import { boolean, kind, port } from "../setting.ts";

const optionalIp = kind("an IP address such as 127.0.0.1", (text) => (text === "" ? "" : canonicalIp(text)));

export const listenersSettings = {
  bindAddress: optionalIp(
    "HOLDFAST_BIND_ADDRESS",
    "",
    "The one address for the listeners that otherwise bind them all: the status server and Envoy's own ports.",
  ),
  dualStack: boolean(
    "ISTIO_DUAL_STACK",
    "false",
    "Envoy's own listeners bind both address families, if the Pod has both.",
  ),
  statusPort: port("ENVOY_STATUS_PORT", "15021", "Where Envoy relays `/healthz/ready`."),
  prometheusPort: port("ENVOY_PROMETHEUS_PORT", "15090", "Where Envoy serves `/stats/prometheus`."),
  secureMetricsPort: port("ENVOY_SECURE_METRICS_PORT", "0", "Serves Envoy's metrics over mutual TLS. 0 leaves it out."),
  secureMergedMetricsPort: port(
    "ENVOY_SECURE_MERGED_METRICS_PORT",
    "0",
    "Serves the merged metrics over mutual TLS. 0 leaves it out.",
  ),
};

type Inputs = Pick<ConfigContext, "env" | "problems" | "proxyConfig" | "workload">;

/** Envoy takes this from ProxyConfig alone, whereas the status server reads the variable of the same name. */
export function envoyMetricsAreLocal({ proxyMetadata }: ProxyConfig): boolean {
  return proxyMetadata.METRICS_LOCALHOST_ACCESS_ONLY === "true";
}

function checkPortsDiffer({ env, problems, proxyConfig }: Inputs): void {
  const { statusPort, prometheusPort, secureMetricsPort, secureMergedMetricsPort } = listenersSettings;
  const uses = [
    ...[statusPort, prometheusPort, secureMetricsPort, secureMergedMetricsPort].map((setting) => {
      return { source: `variable ${setting.name}`, port: env.get(setting) };
    }),
    { source: proxyConfig.sourceOf("proxyAdminPort"), port: proxyConfig.proxyAdminPort },
    { source: proxyConfig.sourceOf("statusPort"), port: proxyConfig.statusPort },
  ];
  for (const use of uses) {
    const first = uses.find(({ port }) => port === use.port);
    if (use.port === 0 || !first || first === use) continue;
    const message = `port ${use.port} is also that of ${first.source}`;
    problems.error({ source: use.source, message, remedy: "Give each its own port." });
  }
}

export function readListeners(inputs: Inputs): Listeners {
  const { env, proxyConfig, workload } = inputs;
  checkPortsDiffer(inputs);
  // Node takes milliseconds to compile its test for IPv6, and Envoy has yet to be started.
  const hasBothFamilies = !workload.ipv6Only && !workload.ips.every((ip) => isIPv4(ip));
  const dualStack = env.get(listenersSettings.dualStack) && hasBothFamilies;
  const localHost = workload.ipv6Only || (dualStack && !isIPv4(workload.ips[0] ?? "")) ? "::1" : "127.0.0.1";
  const bindAddress = env.get(listenersSettings.bindAddress) || undefined;
  const statusHost = bindAddress?.replace(/^0\.0\.0\.0$/, "127.0.0.1").replace(/^::$/, "::1") ?? localHost;
  const securePorts = [listenersSettings.secureMetricsPort, listenersSettings.secureMergedMetricsPort];
  return {
    localHost,
    bindAddress,
    dualStack,
    statusHost,
    envoyPrometheusHost: envoyMetricsAreLocal(proxyConfig) && !isLoopback(statusHost) ? localHost : statusHost,
    envoyStatusPort: env.get(listenersSettings.statusPort),
    envoyPrometheusPort: env.get(listenersSettings.prometheusPort),
    secureMetricsPorts: securePorts.map((setting) => env.get(setting)).filter((number) => number !== 0),
  };
}
