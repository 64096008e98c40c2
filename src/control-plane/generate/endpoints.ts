import { encodeResource, type ProtoJson } from "../../wire/envoy-schema.ts";
import { EDS } from "../../wire/type-urls.ts";
import type { PortPolicy } from "../config/schema/destination-rule.ts";
import type { Mesh } from "../model/mesh.ts";
import { compareText, groupBy } from "../model/names.ts";
import type { Endpoint } from "../model/service.ts";
import { socketAddress } from "./pieces.ts";

export interface LoadAssignment {
  readonly name: string;
  readonly endpoints: readonly (Endpoint & { readonly takesMeshTls: boolean })[];
}

export function assignLoad(
  mesh: Mesh,
  name: string,
  candidates: readonly Endpoint[],
  policy: PortPolicy,
): LoadAssignment {
  const takesMeshTls = ({ workload, port }: Endpoint): boolean => {
    if (policy.tls) return policy.tls.mode === "ISTIO_MUTUAL";
    return workload.hasSidecar && mesh.peerAuthentications.mode(workload, port) !== "DISABLE";
  };
  // Below its panic threshold Envoy uses every endpoint that it knows, so then it must not know the unready ones.
  const mayPanic = Boolean(policy.outlierDetection?.minHealthPercent);
  const usable = candidates.filter(({ workload }) => workload.isReady || !mayPanic);
  // A Pod can be in two EndpointSlices at once.
  const distinct = new Map(usable.map((endpoint) => [`${endpoint.workload.address} ${endpoint.port}`, endpoint]));
  return {
    name,
    endpoints: [...distinct.values()].map((endpoint) => ({ ...endpoint, takesMeshTls: takesMeshTls(endpoint) })),
  };
}

function lbEndpoint({ workload, port, takesMeshTls }: LoadAssignment["endpoints"][number]): ProtoJson {
  return {
    endpoint: { address: socketAddress(workload.address, port) },
    health_status: workload.isReady ? "HEALTHY" : "UNHEALTHY",
    metadata: takesMeshTls ? { filter_metadata: { "envoy.transport_socket_match": { tlsMode: "istio" } } } : undefined,
    load_balancing_weight: workload.weight,
  };
}

export function loadAssignment({ name, endpoints }: LoadAssignment): ProtoJson {
  const localities = [...groupBy(endpoints, ({ workload }) => workload.locality)].sort(([a], [b]) => compareText(a, b));
  return {
    cluster_name: name,
    endpoints: localities.map(([locality, members]) => {
      const [region, zone, sub_zone] = locality.split("/");
      const load_balancing_weight = members.reduce((sum, { workload }) => sum + workload.weight, 0);
      return { locality: { region, zone, sub_zone }, lb_endpoints: members.map(lbEndpoint), load_balancing_weight };
    }),
  };
}

export const encodeLoadAssignment = (assignment: LoadAssignment): Buffer =>
  encodeResource(EDS, loadAssignment(assignment));
