import { isIP } from "node:net";
import clusterTemplate from "../../bootstrap-templates/clusters/cluster.json?raw";
import collectorTemplate from "../../bootstrap-templates/clusters/collector.json?raw";
import http2Template from "../../bootstrap-templates/clusters/http2.json?raw";
import selfDiscoveryTemplate from "../../bootstrap-templates/clusters/self-discovery.json?raw";
import xdsTemplate from "../../bootstrap-templates/clusters/xds.json?raw";
import { parseDurationMs } from "../base/duration.ts";
import type { Collector } from "../config/envoy-bootstrap/telemetry.ts";
import { FILE_SECRETS_SOCKET, WORKLOAD_SOCKET_DIRECTORY, xdsSocketPath } from "../config/paths.ts";
import type { JsonObject } from "../wire/standard.ts";
import type { Facts } from "./facts.ts";
import { definedFields, render } from "./template.ts";
import { clientTls, FILE_SDS_CLUSTER, WORKLOAD_SDS_CLUSTER } from "./tls.ts";

export const ADMIN_CLUSTER = "prometheus_stats";
export const AGENT_CLUSTER = "agent";

export function tcpAddress(host: string, port: number): JsonObject {
  return { socket_address: { protocol: "TCP", address: host, port_value: port } };
}

/** The `;` marks the end of the name for the `cluster_name` tag, since names hold dots. */
function cluster(name: string, address: JsonObject): JsonObject {
  return render(clusterTemplate, { name, statName: `${name};`, address });
}

function localCluster(name: string, host: string, port: number): JsonObject {
  return { ...cluster(name, tcpAddress(host, port)), type: "STATIC", connect_timeout: "0.250s" };
}

function socketCluster(name: string, path: string): JsonObject {
  return { ...cluster(name, { pipe: { path } }), type: "STATIC", connect_timeout: "1s", ...render(http2Template) };
}

function dnsFamily({ workload, listeners }: Facts, host: string): string {
  if (listeners.dualStack) return "ALL";
  // An address is of its own family, whichever the Pod prefers.
  const useIpv6 = isIP(host) === 0 ? workload.ipv6Only : isIP(host) === 6;
  return useIpv6 ? "V6_ONLY" : "V4_ONLY";
}

function keepaliveOptions({ tcpKeepalive }: Collector): JsonObject | undefined {
  if (!tcpKeepalive) return undefined;
  const seconds = (duration = "0s"): number | undefined => {
    const whole = Math.floor((parseDurationMs(duration) ?? 0) / 1000);
    return whole > 0 ? whole : undefined;
  };
  const { probes, time, interval } = tcpKeepalive;
  return {
    tcp_keepalive: definedFields({
      keepalive_probes: probes,
      keepalive_time: seconds(time),
      keepalive_interval: seconds(interval),
    }),
  };
}

function collectorCluster(name: string, role: "tracer" | "grpc", collector: Collector, facts: Facts): JsonObject {
  const { host, port } = collector.address;
  const http2 = role === "grpc";
  return {
    ...cluster(name, { socket_address: { address: host, port_value: port } }),
    ...render(collectorTemplate, {
      dnsFamily: dnsFamily(facts, host),
      tls: clientTls(collector.tlsSettings, { meshName: http2 ? name : "tracer", http2 }, facts),
      connectionOptions: keepaliveOptions(collector),
    }),
    ...(http2 && render(http2Template)),
  };
}

/** Config from istiod refers to several of these by name. */
export function staticClusters(facts: Facts): JsonObject[] {
  const { listeners, proxyConfig } = facts;
  const { zipkin, datadog, metricsService, accessLogService } = facts.telemetry;
  const clusters = [
    localCluster(ADMIN_CLUSTER, listeners.localHost, proxyConfig.proxyAdminPort),
    localCluster(AGENT_CLUSTER, listeners.statusHost, proxyConfig.statusPort),
    socketCluster(WORKLOAD_SDS_CLUSTER, `${WORKLOAD_SOCKET_DIRECTORY}/${facts.workloadSocketFile}`),
  ];
  if (facts.externalWorkloadSds) clusters.push(socketCluster(FILE_SDS_CLUSTER, FILE_SECRETS_SOCKET));
  clusters.push({ ...socketCluster("xds-grpc", xdsSocketPath(proxyConfig.configPath)), ...render(xdsTemplate) });
  if (zipkin) clusters.push({ ...collectorCluster("zipkin", "tracer", zipkin, facts), dns_refresh_rate: "30s" });
  if (datadog) clusters.push(collectorCluster("datadog_agent", "tracer", datadog, facts));
  if (metricsService) clusters.push(collectorCluster("envoy_metrics_service", "grpc", metricsService, facts));
  if (accessLogService) clusters.push(collectorCluster("envoy_accesslog_service", "grpc", accessLogService, facts));
  if (facts.selfDiscovery) clusters.push(render(selfDiscoveryTemplate));
  return clusters;
}
