import type { ObjectOf } from "../config/objects.ts";
import type { Caller } from "./destination-rules.ts";
import { groupBy, selects } from "./names.ts";

type Policy = ObjectOf<"PeerAuthentication">;

export type MtlsMode = "DISABLE" | "PERMISSIVE" | "STRICT";

const hasSelector = ({ spec }: Policy): boolean => Object.keys(spec.selector?.matchLabels ?? {}).length > 0;

function orInherited(setting: Policy["spec"]["mtls"], inherited: MtlsMode): MtlsMode {
  return !setting || setting.mode === "UNSET" ? inherited : setting.mode;
}

/** The narrowest setting wins: port, workload, namespace, mesh. At each level only the oldest policy counts. */
export class PeerAuthentications {
  private readonly byNamespace: ReadonlyMap<string, readonly Policy[]>;
  private readonly rootNamespace: string;

  constructor(policies: readonly Policy[], rootNamespace: string) {
    this.byNamespace = groupBy(policies, ({ namespace }) => namespace);
    this.rootNamespace = rootNamespace;
  }

  namespaceMode(namespace: string): MtlsMode {
    const inherited = namespace === this.rootNamespace ? "PERMISSIVE" : this.namespaceMode(this.rootNamespace);
    return orInherited(this.byNamespace.get(namespace)?.find((policy) => !hasSelector(policy))?.spec.mtls, inherited);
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
    if (namespace === this.rootNamespace) return undefined;
    const policies = this.byNamespace.get(namespace);
    return policies?.find((policy) => hasSelector(policy) && selects(policy.spec.selector?.matchLabels ?? {}, labels));
  }
}
