// The `node` that Envoy and gRPC clients present to the control plane.
import { formatHostPort, parseHostPort } from "../base/address.ts";
import { HOLDFAST_VERSION } from "../base/version.ts";
import { givenText, isStringMap } from "../config/envoy-bootstrap/given-metadata.ts";
import type { Json, JsonObject } from "../wire/standard.ts";
import type { Facts } from "./facts.ts";
import { definedFields } from "./template.ts";

type Labels = Readonly<Record<string, string>>;

const DEFAULT_SERVICE_CLUSTER = "istio-proxy";
const NAME_LABELS = ["app", "app.kubernetes.io/name", "service.istio.io/canonical-name"];

function givenLabels({ metadata }: Facts, key: "LABELS" | "STATIC_LABELS"): Labels {
  const labels = metadata.known[key];
  return isStringMap(labels) ? labels : {};
}

function staticLabelsOf(facts: Facts): Labels {
  return facts.staticLabels ?? givenLabels(facts, "STATIC_LABELS");
}

/** A label's value cannot hold a slash, so a locality may be written with dots. */
function localityOf(labels: Labels): string {
  const given = labels["topology.istio.io/locality"] ?? labels["istio-locality"] ?? "";
  return given.includes("/") ? given : given.replaceAll(".", "/");
}

function labelsOf(facts: Facts): Labels {
  const podLabels = facts.workload.labels;
  const ownLabels = Object.entries(podLabels ?? {}).filter(([name]) => name !== "pod-template-hash");
  const labels = podLabels
    ? { ...staticLabelsOf(facts), ...Object.fromEntries(ownLabels) }
    : (facts.staticLabels ?? givenLabels(facts, "LABELS"));
  const locality = localityOf(labels);
  return locality ? { ...labels, "istio-locality": locality } : labels;
}

function localityField(facts: Facts): JsonObject {
  const [region, zone, subZone] = localityOf(labelsOf(facts)).split("/");
  return definedFields({ region: region || undefined, zone: zone || undefined, sub_zone: subZone || undefined });
}

function namespaceOf(facts: Facts): string {
  return facts.workload.namespace || (givenText(facts, "NAMESPACE") ?? "");
}

/** The name under which the proxy's spans appear. */
export function serviceClusterOf(facts: Facts): string {
  const { serviceCluster, tracingServiceName } = facts.proxyConfig.json;
  const labels = labelsOf(facts);
  const namespace = namespaceOf(facts);
  const nameFrom = (order: readonly string[]): string | undefined =>
    order.map((name) => labels[name]).find((value) => value !== undefined) ?? givenText(facts, "WORKLOAD_NAME");

  let chosen = typeof serviceCluster === "string" ? serviceCluster : undefined;
  if (tracingServiceName === "CANONICAL_NAME_ONLY" || tracingServiceName === "CANONICAL_NAME_AND_NAMESPACE") {
    chosen = nameFrom(NAME_LABELS.toReversed()) ?? DEFAULT_SERVICE_CLUSTER;
    if (tracingServiceName === "CANONICAL_NAME_AND_NAMESPACE" && namespace) return `${chosen}.${namespace}`;
  }
  if (chosen && chosen !== DEFAULT_SERVICE_CLUSTER) return chosen;
  const name = nameFrom(NAME_LABELS);
  return name === undefined && !namespace ? DEFAULT_SERVICE_CLUSTER : `${name ?? DEFAULT_SERVICE_CLUSTER}.${namespace}`;
}

function controlPlaneNames({ proxyConfig }: Facts): string[] {
  if (proxyConfig.controlPlaneAuthPolicy === "NONE") return [];
  const host = parseHostPort(proxyConfig.discoveryAddress)?.host ?? "";
  return [host === "localhost" ? "istiod.istio-system.svc" : host];
}

function isEmpty(value: Json | undefined): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
}

/** The keys that istiod reads, each with the JSON type that it demands. Booleans and most numbers are strings. */
function knownMetadata(facts: Facts): JsonObject {
  const { flags, workload, listeners, proxyConfig, release, statsd } = facts;
  const metadata = {
    ...facts.metadata.known,
    NAME: workload.name || givenText(facts, "NAME"),
    NAMESPACE: namespaceOf(facts),
    SERVICE_ACCOUNT: workload.serviceAccount || givenText(facts, "SERVICE_ACCOUNT"),
    INSTANCE_IPS: workload.ips.join(","),
    LABELS: labelsOf(facts),
    STATIC_LABELS: staticLabelsOf(facts),
    ANNOTATIONS: workload.annotations,
    ISTIO_VERSION: givenText(facts, "ISTIO_VERSION") ?? release.version,
    ISTIO_PROXY_SHA: givenText(facts, "ISTIO_PROXY_SHA") ?? release.proxySha,
    HOLDFAST_VERSION,
    PROXY_CONFIG: definedFields({ ...proxyConfig.json, statsdUdpAddress: statsd && formatHostPort(statsd) }),
    PILOT_SAN: controlPlaneNames(facts),
    ENVOY_STATUS_PORT: listeners.envoyStatusPort,
    ENVOY_PROMETHEUS_PORT: listeners.envoyPrometheusPort,
    ENVOY_SECURE_METRICS_PORT: facts.secureMetricsPort,
    ENVOY_SECURE_MERGED_METRICS_PORT: facts.secureMergedMetricsPort,
    METADATA_DISCOVERY: String(facts.metadataDiscovery),
    EXIT_ON_ZERO_ACTIVE_CONNECTIONS: facts.exitOnZeroActiveConnections && "true",
    ENVOY_SKIP_DEPRECATED_LOGS: facts.skipDeprecatedLogs && "true",
    STS_PORT: flags.stsPort ? String(flags.stsPort) : givenText(facts, "STS_PORT"),
    OUTLIER_LOG_PATH: flags.outlierLogPath,
    WORKLOAD_IDENTITY_SOCKET_FILE: facts.workloadSocketFile,
    DNS_PROXY_ADDR: facts.dnsProxyAddress || givenText(facts, "DNS_PROXY_ADDR"),
  };
  return definedFields(Object.fromEntries(Object.entries(metadata).filter(([, value]) => !isEmpty(value))));
}

export function envoyNode(facts: Facts): JsonObject {
  const metadata = {
    ...facts.metadata.all,
    ...knownMetadata(facts),
    ...(facts.credentialSocket && { credential: "true" }),
    ...(facts.externalWorkloadSds && { "file-credential": "true" }),
  };
  return { id: facts.workload.nodeId, cluster: serviceClusterOf(facts), locality: localityField(facts), metadata };
}

/** `GENERATOR` makes istiod send what gRPC's xDS client understands. */
export function grpcNode(facts: Facts): JsonObject {
  const metadata = { ...knownMetadata(facts), GENERATOR: "grpc" };
  return { id: facts.workload.nodeId, locality: localityField(facts), metadata };
}
