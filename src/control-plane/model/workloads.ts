import type { ObjectOf } from "../config/objects.ts";
import type { Labels } from "../config/schema/common.ts";
import type { WorkloadSpec } from "../config/schema/service-entry.ts";
import { addTo, selects } from "./names.ts";

const TLS_MODE_LABEL = "security.istio.io/tlsMode";

/** A Pod, a WorkloadEntry, or an endpoint written in a ServiceEntry. */
export interface Workload {
  readonly name: string;
  readonly namespace: string;
  readonly isPod: boolean;
  readonly address: string;
  readonly labels: Labels;
  readonly serviceAccount: string | undefined;
  /** Whether callers may assume that a sidecar ends their mutual TLS. */
  readonly hasSidecar: boolean;
  readonly isReady: boolean;
  readonly weight: number;
  /** `region/zone/subzone`, or a prefix of that. */
  readonly locality: string;
  readonly namedPorts: Readonly<Record<string, number>>;
}

const localityOf = (labels: Labels): string => labels["istio-locality"]?.replaceAll(".", "/") ?? "";

export function workloadOfPod({ name, namespace, labels, spec, status }: ObjectOf<"Pod">): Workload {
  const ports = spec?.containers.flatMap((container) => container.ports) ?? [];
  const hasEnded = status?.phase === "Succeeded" || status?.phase === "Failed";
  return {
    name,
    namespace,
    isPod: true,
    address: hasEnded ? "" : (status?.podIP ?? ""),
    labels,
    serviceAccount: spec?.serviceAccountName ?? "default",
    hasSidecar: labels[TLS_MODE_LABEL] === "istio",
    // No kubelet reports here, so a Pod is ready unless its file says otherwise.
    isReady: !status?.conditions?.some(({ type, status: holds }) => type === "Ready" && holds !== "True"),
    weight: 1,
    locality: localityOf(labels),
    namedPorts: Object.fromEntries(ports.map((port) => [port.name ?? "", port.containerPort])),
  };
}

export function workloadOfSpec(name: string, namespace: string, spec: WorkloadSpec, ownLabels: Labels = {}): Workload {
  const labels = { ...spec.labels, ...ownLabels };
  return {
    name,
    namespace,
    isPod: false,
    address: spec.address,
    labels,
    serviceAccount: spec.serviceAccount,
    hasSidecar: TLS_MODE_LABEL in labels ? labels[TLS_MODE_LABEL] === "istio" : Boolean(spec.serviceAccount),
    isReady: true,
    weight: spec.weight || 1,
    locality: spec.locality ?? localityOf(labels),
    namedPorts: spec.ports ?? {},
  };
}

/** Indexed by label, so that 10,000 services do not each scan 10,000 workloads. */
export class WorkloadIndex {
  private readonly byLabel = new Map<string, Workload[]>();
  private readonly byAddress = new Map<string, Workload>();
  private readonly podsByName = new Map<string, Workload>();

  constructor(workloads: readonly Workload[]) {
    for (const workload of workloads) {
      const { namespace, name, address, labels } = workload;
      if (workload.isPod) this.podsByName.set(`${namespace}/${name}`, workload);
      if (!address) continue;
      this.byAddress.set(`${namespace}/${address}`, workload);
      addTo(this.byLabel, namespace, workload);
      for (const label in labels) addTo(this.byLabel, `${namespace}/${label}=${labels[label]}`, workload);
    }
  }

  select(namespace: string, selector: Labels): Workload[] {
    const keys = [namespace, ...Object.entries(selector).map(([label, value]) => `${namespace}/${label}=${value}`)];
    const candidates = keys.map((key) => this.byLabel.get(key) ?? []);
    const fewest = candidates.reduce((best, next) => (next.length < best.length ? next : best));
    return fewest.filter(({ labels }) => selects(selector, labels));
  }

  pod(namespace: string, name: string): Workload | undefined {
    return this.podsByName.get(`${namespace}/${name}`);
  }

  at(namespace: string, address: string): Workload | undefined {
    return this.byAddress.get(`${namespace}/${address}`);
  }
}
