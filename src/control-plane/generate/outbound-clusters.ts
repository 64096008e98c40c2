// A cluster for each port of a service, and one more for each subset.
import { spiffeId } from "../../pki/certificate.ts";
import { encodeResource, type ProtoJson } from "../../wire/envoy-schema.ts";
import { CDS } from "../../wire/type-urls.ts";
import type { ObjectName } from "../config/objects.ts";
import type { PortPolicy, Subset } from "../config/schema/destination-rule.ts";
import { policyFor } from "../model/destination-rules.ts";
import type { Mesh } from "../model/mesh.ts";
import {
  endpointsMatching,
  outboundClusterName,
  type Protocol,
  type Service,
  type ServicePort,
} from "../model/service.ts";
import type { Destination, View } from "../model/view.ts";
import { assignLoad, loadAssignment, type LoadAssignment } from "./endpoints.ts";
import { FROM_ADS, istioMetadata, sourcePath, statName } from "./pieces.ts";
import { expandStatName } from "./stat-names.ts";
import { meshClientSocket, originatingSocket, socketsByEndpoint } from "./tls.ts";
import { connectionLimits, httpOptions, loadBalancing, outlierDetection, speaksHttp2 } from "./traffic-policy.ts";

const DISCOVERY_TYPES = {
  STATIC: "EDS",
  DNS: "STRICT_DNS",
  DNS_ROUND_ROBIN: "LOGICAL_DNS",
  NONE: "ORIGINAL_DST",
} as const;

type Discovery =
  | { readonly type: "EDS" }
  | { readonly type: "ORIGINAL_DST"; readonly portOverride: number | undefined }
  | { readonly type: "STRICT_DNS" | "LOGICAL_DNS"; readonly isIpv6: boolean; readonly assignment: LoadAssignment };

/** All that a cluster is built from. Endpoints that come over EDS are no part of it. */
export interface OutboundCluster {
  readonly name: string;
  readonly statName: string;
  readonly service: Pick<Service, "host" | "name" | "namespace">;
  readonly isOutsideMesh: boolean;
  readonly protocol: Protocol;
  readonly subset: string | undefined;
  readonly source: ObjectName | undefined;
  readonly policy: PortPolicy;
  readonly discovery: Discovery;
  /** Whether to use mutual TLS where the policy is silent. */
  readonly hasAutomaticTls: boolean;
  /** The SPIFFE ids that an endpoint may present. */
  readonly identities: readonly string[];
  readonly connectTimeout: string;
}

export interface PlannedCluster {
  readonly cluster: OutboundCluster;
  readonly assignment: LoadAssignment;
}

function identitiesOf(
  { meshConfig }: Mesh,
  service: Service,
  { endpoints }: ServicePort,
  { tls }: PortPolicy,
): string[] {
  // In these modes a Pod's app shows a certificate of its own, and not the mesh's.
  if (service.registry === "Kubernetes" && (tls?.mode === "SIMPLE" || tls?.mode === "MUTUAL")) return [];
  const ofWorkloads = endpoints.flatMap(({ workload: { namespace, serviceAccount } }) => {
    return serviceAccount ? spiffeId(meshConfig.trustDomain, namespace, serviceAccount) : [];
  });
  return [...new Set([...ofWorkloads, ...service.subjectAltNames])].sort();
}

function hasAutomaticTls(mesh: Mesh, service: Service, { endpoints }: ServicePort, discovery: Discovery): boolean {
  if (service.isOutsideMesh || !mesh.meshConfig.enableAutoMtls) return false;
  // Such a cluster cannot choose for each endpoint, so all must agree.
  const allHaveSidecars = (): boolean => endpoints.length > 0 && endpoints.every(({ workload }) => workload.hasSidecar);
  if (discovery.type === "ORIGINAL_DST" && !allHaveSidecars()) return false;
  return mesh.peerAuthentications.namespaceMode(service.namespace) !== "DISABLE";
}

function planCluster(
  { mesh, proxy }: View,
  { service, rule }: Destination,
  port: ServicePort,
  subset?: Subset,
): PlannedCluster[] {
  const name = outboundClusterName(service.host, port.number, subset?.name);
  const policy = policyFor(rule, port.number, subset);
  const assignment = assignLoad(mesh, name, endpointsMatching(port, subset?.labels), policy);
  const type = DISCOVERY_TYPES[policy.loadBalancer?.simple === "PASSTHROUGH" ? "NONE" : service.resolution];
  const overridesPort = service.registry === "External" && port.targetPort !== port.number;
  let discovery: Discovery;
  if (type === "EDS") discovery = { type };
  else if (type === "ORIGINAL_DST") discovery = { type, portOverride: overridesPort ? port.targetPort : undefined };
  else if (assignment.endpoints.length === 0) return [];
  else discovery = { type, isIpv6: proxy.isIpv6, assignment };

  const { outboundClusterStatName: pattern, connectTimeout } = mesh.meshConfig;
  const cluster: OutboundCluster = {
    name,
    statName: pattern ? expandStatName(pattern, service, port, subset?.name) : name,
    service: { host: service.host, name: service.name, namespace: service.namespace },
    isOutsideMesh: service.isOutsideMesh,
    protocol: port.protocol,
    subset: subset?.name,
    source: rule?.sources[0],
    policy,
    discovery,
    hasAutomaticTls: hasAutomaticTls(mesh, service, port, discovery),
    identities: identitiesOf(mesh, service, port, policy),
    connectTimeout,
  };
  return [{ cluster, assignment }];
}

export function planOutboundClusters(view: View): PlannedCluster[] {
  return [...view.destinations.values()].flatMap((destination) => {
    const subsets = [undefined, ...(destination.rule?.subsets ?? [])];
    return destination.service.ports.flatMap((port) =>
      subsets.flatMap((subset) => planCluster(view, destination, port, subset)),
    );
  });
}

function discoveryFields({ name, discovery, policy }: OutboundCluster): ProtoJson {
  switch (discovery.type) {
    case "EDS":
      return { eds_cluster_config: { eds_config: FROM_ADS, service_name: name }, ...loadBalancing(policy) };
    case "ORIGINAL_DST": {
      const { portOverride: upstream_port_override } = discovery;
      return {
        lb_policy: "CLUSTER_PROVIDED",
        original_dst_lb_config: upstream_port_override && { upstream_port_override },
      };
    }
    default:
      return {
        load_assignment: loadAssignment(discovery.assignment),
        dns_lookup_family: discovery.isIpv6 ? "V6_ONLY" : "V4_ONLY",
        dns_refresh_rate: "60s",
        respect_dns_ttl: true,
        ...loadBalancing(policy),
      };
  }
}

function transportFields(cluster: OutboundCluster): ProtoJson {
  const { tls, connectionPool } = cluster.policy;
  const isHttp2 = speaksHttp2(cluster.protocol, connectionPool);
  const names = tls?.subjectAltNames?.length ? tls.subjectAltNames : cluster.identities;
  if (tls?.mode === "DISABLE" || (!tls && !cluster.hasAutomaticTls)) return {};
  if (tls && tls.mode !== "ISTIO_MUTUAL") return { transport_socket: originatingSocket(tls, names, isHttp2) };
  const socket = meshClientSocket(tls?.sni || cluster.name.replaceAll("|", "_."), names, isHttp2);
  const isForAll = tls !== undefined || cluster.discovery.type === "ORIGINAL_DST";
  return isForAll ? { transport_socket: socket } : { transport_socket_matches: socketsByEndpoint(socket) };
}

export function encodeOutboundCluster(cluster: OutboundCluster): Buffer {
  const { name, policy, source, subset } = cluster;
  return encodeResource(CDS, {
    name,
    alt_stat_name: statName(cluster.statName),
    type: cluster.discovery.type,
    ...discoveryFields(cluster),
    ...connectionLimits(policy.connectionPool, cluster.connectTimeout),
    ...transportFields(cluster),
    common_lb_config: { healthy_panic_threshold: { value: policy.outlierDetection?.minHealthPercent } },
    outlier_detection: outlierDetection(policy),
    typed_extension_protocol_options: httpOptions(cluster.protocol, policy),
    metadata: istioMetadata({
      services: [cluster.service],
      config: source && sourcePath(source),
      subset,
      external: (cluster.isOutsideMesh && !subset) || undefined,
    }),
  });
}
