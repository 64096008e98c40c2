import type { ObjectOf } from "../config/objects.ts";
import type { Labels } from "../config/schema/common.ts";
import type { Caller } from "./destination-rules.ts";
import { addTo, selects } from "./names.ts";

type Policy = ObjectOf<"PeerAuthentication">;

export type MtlsMode = "DISABLE" | "PERMISSIVE" | "STRICT";

/** A policy with a selector, and its place among them all, oldest first. */
interface Selecting {
  readonly policy: Policy;
  readonly rank: number;
}

const selectorOf = ({ spec }: Policy): Labels => spec.selector?.matchLabels ?? {};

function labelKeys(namespace: string, labels: Labels): string[] {
  return Object.entries(labels).map(([name, value]) => `${namespace}/${name}=${value}`);
}

function orInherited(setting: Policy["spec"]["mtls"], inherited: MtlsMode): MtlsMode {
  return !setting || setting.mode === "UNSET" ? inherited : setting.mode;
}

/** The narrowest setting wins: port, workload, namespace, mesh. At each level only the oldest policy counts. */
export class PeerAuthentications {
  private readonly ofNamespaces = new Map<string, Policy>();
  /** Each is filed under one label of its selector, so that no endpoint scans every policy. */
  private readonly byLabel = new Map<string, Selecting[]>();
  private readonly rootNamespace: string;

  constructor(policies: readonly Policy[], rootNamespace: string) {
    this.rootNamespace = rootNamespace;
    const filedUnder = (key: string): number => this.byLabel.get(key)?.length ?? 0;
    for (const [rank, policy] of policies.entries()) {
      const [rarest] = labelKeys(policy.namespace, selectorOf(policy)).sort((a, b) => filedUnder(a) - filedUnder(b));
      if (rarest) addTo(this.byLabel, rarest, { policy, rank });
      else if (!this.ofNamespaces.has(policy.namespace)) this.ofNamespaces.set(policy.namespace, policy);
    }
  }

  namespaceMode(namespace: string): MtlsMode {
    const inherited = namespace === this.rootNamespace ? "PERMISSIVE" : this.namespaceMode(this.rootNamespace);
    return orInherited(this.ofNamespaces.get(namespace)?.spec.mtls, inherited);
  }

  /** `port` is the workload's own, not a service's. Without one, gives the mode of ports that no policy names. */
  mode(workload: Caller, port?: number): MtlsMode {
    const spec = this.policyOf(workload)?.spec;
    const general = orInherited(spec?.mtls, this.namespaceMode(workload.namespace));
    return port === undefined ? general : orInherited(spec?.portLevelMtls?.[port], general);
  }

  namedPorts(workload: Caller): number[] {
    return Object.keys(this.policyOf(workload)?.spec.portLevelMtls ?? {}).map(Number);
  }

  private policyOf({ namespace, labels }: Caller): Policy | undefined {
    if (namespace === this.rootNamespace || this.byLabel.size === 0) return undefined;
    const candidates = labelKeys(namespace, labels).flatMap((key) => this.byLabel.get(key) ?? []);
    const selecting = candidates.filter(({ policy }) => selects(selectorOf(policy), labels));
    return selecting.sort((left, right) => left.rank - right.rank)[0]?.policy;
  }
}
