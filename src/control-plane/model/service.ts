import type { Labels } from "../config/schema/common.ts";
import { selects, type Exported } from "./names.ts";
import type { Workload } from "./workloads.ts";

/** With `auto`, Envoy looks at each connection's first bytes. */
export type Protocol = "http" | "http2" | "tls" | "tcp" | "auto";

export interface Endpoint {
  readonly workload: Workload;
  readonly port: number;
}

export interface ServicePort {
  readonly number: number;
  readonly name: string;
  readonly protocol: Protocol;
  /** Where a workload listens unless it says otherwise. Absent if only a name was given. */
  readonly targetPort: number | undefined;
  readonly endpoints: readonly Endpoint[];
}

/** One host, from a Kubernetes Service or a ServiceEntry. */
export interface Service extends Exported {
  readonly host: string;
  /** A Kubernetes Service's name, or the host again. */
  readonly name: string;
  readonly registry: "Kubernetes" | "External";
  readonly isOutsideMesh: boolean;
  /** `NONE` sends each connection where its caller addressed it. */
  readonly resolution: "STATIC" | "DNS" | "DNS_ROUND_ROBIN" | "NONE";
  /** Virtual IPs and CIDR ranges. */
  readonly addresses: readonly string[];
  /** Stands in for a missing address. */
  readonly allocatedAddress?: string;
  readonly ports: readonly ServicePort[];
  readonly selector: Labels | undefined;
  readonly subjectAltNames: readonly string[];
}

const PROTOCOLS = new Map<string, Protocol>([
  ["http", "http"],
  ["http2", "http2"],
  ["grpc", "http2"],
  ["grpc-web", "http2"],
  ["https", "tls"],
  ["tls", "tls"],
  ["tcp", "tcp"],
  ["mongo", "tcp"],
  ["mysql", "tcp"],
  ["redis", "tcp"],
]);

export const protocolNamed = (name = ""): Protocol => PROTOCOLS.get(name.toLowerCase()) ?? "auto";
export const isHttp = (protocol: Protocol): boolean => protocol === "http" || protocol === "http2";
export const mayBeHttp = (protocol: Protocol): boolean => isHttp(protocol) || protocol === "auto";

export function endpointsMatching(port: ServicePort, labels: Labels = {}): Endpoint[] {
  return port.endpoints.filter(({ workload }) => selects(labels, workload.labels));
}

export function outboundClusterName(host: string, port: number, subset = ""): string {
  return `outbound|${port}|${subset}|${host}`;
}
