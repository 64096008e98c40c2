import compressorTemplate from "../../bootstrap-templates/listeners/compressor.json?raw";
import httpTemplate from "../../bootstrap-templates/listeners/http.json?raw";
import proxyProtocolTemplate from "../../bootstrap-templates/listeners/proxy-protocol.json?raw";
import tlsInspectorTemplate from "../../bootstrap-templates/listeners/tls-inspector.json?raw";
import type { JsonObject } from "../wire/standard.ts";
import { ADMIN_CLUSTER, AGENT_CLUSTER, tcpAddress } from "./clusters.ts";
import type { Facts } from "./facts.ts";
import { render, unlessEmpty } from "./template.ts";
import { meshServerTls } from "./tls.ts";

/** The main address, then that of the other family under dual stack. */
type Hosts = readonly [string, ...string[]];

interface HttpListener {
  readonly hosts: Hosts;
  readonly port: number;
  readonly statPrefix: string;
  readonly paths: readonly string[];
  readonly cluster: string;
  readonly listenerFilter?: JsonObject;
  readonly httpFilters?: JsonObject[];
  readonly tls?: JsonObject;
}

const METRICS_PATH = "/stats/prometheus";

function httpListener(listener: HttpListener): JsonObject {
  const { hosts, port, statPrefix, paths, cluster, listenerFilter, httpFilters, tls } = listener;
  const [host, ...otherHosts] = hosts;
  return render(httpTemplate, {
    name: `${host}_${port}`,
    address: tcpAddress(host, port),
    additionalAddresses: unlessEmpty(otherHosts.map((other) => ({ address: tcpAddress(other, port) }))),
    listenerFilters: listenerFilter && [listenerFilter],
    chainMatch: tls && { transport_protocol: "tls" },
    tls,
    statPrefix,
    routes: paths.map((prefix) => ({ match: { prefix }, route: { cluster } })),
    httpFilters,
  });
}

function hostsOfFamilies({ listeners }: Facts, ipv4: string, ipv6: string): Hosts {
  const [main, other] = listeners.localHost === "::1" ? [ipv6, ipv4] : [ipv4, ipv6];
  return listeners.dualStack ? [main, other] : [main];
}

function wildcardHosts(facts: Facts): Hosts {
  const { bindAddress } = facts.listeners;
  return bindAddress ? [bindAddress] : hostsOfFamilies(facts, "0.0.0.0", "::");
}

function loopbackHosts(facts: Facts): Hosts {
  const { bindAddress, envoyPrometheusHost } = facts.listeners;
  return bindAddress ? [envoyPrometheusHost] : hostsOfFamilies(facts, "127.0.0.1", "::1");
}

function compressor(algorithm: string): JsonObject {
  const name = algorithm.toLowerCase();
  return render(compressorTemplate, {
    filterName: `envoy.filters.http.compressor.${name}`,
    libraryName: `stats_${name}`,
    libraryType: `type.googleapis.com/envoy.extensions.compression.${name}.compressor.v3.${algorithm}`,
  });
}

function metricsListener(facts: Facts): HttpListener {
  return {
    hosts: facts.localMetricsOnly ? loopbackHosts(facts) : wildcardHosts(facts),
    port: facts.listeners.envoyPrometheusPort,
    statPrefix: "stats",
    paths: [METRICS_PATH],
    cluster: ADMIN_CLUSTER,
    httpFilters: facts.stats.compress ? ["Brotli", "Zstd", "Gzip"].map(compressor) : [],
  };
}

function secureMetricsListeners(facts: Facts): HttpListener[] {
  const [host] = wildcardHosts(facts);
  const candidates = [
    { port: facts.secureMetricsPort, statPrefix: "secure_stats", paths: [METRICS_PATH], cluster: ADMIN_CLUSTER },
    {
      port: facts.secureMergedMetricsPort,
      statPrefix: "secure_merged_stats",
      paths: [METRICS_PATH, "/metrics"],
      cluster: AGENT_CLUSTER,
    },
  ];
  return candidates
    .filter(({ port }) => port !== 0)
    .map((listener) => ({
      ...listener,
      hosts: [host],
      listenerFilter: render(tlsInspectorTemplate),
      tls: meshServerTls(),
    }));
}

function readinessListener(facts: Facts): HttpListener {
  return {
    hosts: wildcardHosts(facts),
    port: facts.listeners.envoyStatusPort,
    statPrefix: "agent",
    paths: ["/healthz/ready"],
    cluster: AGENT_CLUSTER,
    listenerFilter: facts.statusProxyProtocol ? render(proxyProtocolTemplate) : undefined,
  };
}

export function staticListeners(facts: Facts): JsonObject[] {
  return [metricsListener(facts), ...secureMetricsListeners(facts), readinessListener(facts)].map(httpListener);
}
