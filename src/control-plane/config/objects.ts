import type * as z from "zod";
import type { Locate } from "./finding.ts";
import type { MeshConfig } from "./mesh-config.ts";
import type { Labels } from "./schema/common.ts";
import { destinationRule } from "./schema/destination-rule.ts";
import { endpointSlice, pod, service } from "./schema/kubernetes.ts";
import { serviceEntry, workloadEntry } from "./schema/service-entry.ts";
import { virtualService } from "./schema/virtual-service.ts";
import { peerAuthentication, sidecar } from "./schema/workload-policy.ts";

const NETWORKING = { group: "networking.istio.io", versions: ["v1", "v1beta1", "v1alpha3"] };
const CORE = { group: "", versions: ["v1"] };

/** Every kind that is served. The versions of a kind all have the same fields. */
export const KINDS = {
  Service: { ...CORE, schema: service },
  Pod: { ...CORE, schema: pod },
  EndpointSlice: { group: "discovery.k8s.io", versions: ["v1"], schema: endpointSlice },
  ServiceEntry: { ...NETWORKING, schema: serviceEntry },
  WorkloadEntry: { ...NETWORKING, schema: workloadEntry },
  DestinationRule: { ...NETWORKING, schema: destinationRule },
  VirtualService: { ...NETWORKING, schema: virtualService },
  Sidecar: { ...NETWORKING, schema: sidecar },
  PeerAuthentication: { group: "security.istio.io", versions: ["v1", "v1beta1"], schema: peerAuthentication },
};

export type Kind = keyof typeof KINDS;

export interface ObjectName {
  readonly kind: string;
  readonly name: string;
  readonly namespace: string;
}

interface Metadata extends ObjectName {
  readonly labels: Labels;
  readonly annotations: Labels;
  /** Of two objects that conflict, the older wins. */
  readonly createdAt: string | undefined;
}

/** Plain data with no trace of its file, so that moving an object changes nothing. */
export type ObjectOf<Which extends Kind> = Metadata & { readonly kind: Which } & z.infer<
    (typeof KINDS)[Which]["schema"]
  >;
export type ConfigObject = { [Which in Kind]: ObjectOf<Which> }[Kind];

export interface LocatedObject {
  readonly object: ConfigObject;
  readonly locate: Locate;
}

/** Everything that is in force. */
export interface Config {
  /** By {@link objectId}. */
  readonly objects: ReadonlyMap<string, LocatedObject>;
  readonly meshConfig: MeshConfig;
}

export function objectId({ kind, namespace, name }: ObjectName): string {
  return `${kind} ${namespace}/${name}`;
}
