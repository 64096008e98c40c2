import type { ObjectName, ObjectOf } from "../config/objects.ts";
import type { Labels } from "../config/schema/common.ts";
import type { PortPolicy, Subset, TrafficPolicy } from "../config/schema/destination-rule.ts";
import { groupBy, HostIndex, isVisibleFrom, qualifyHost, selects } from "./names.ts";
import type { Service } from "./service.ts";

type RuleObject = ObjectOf<"DestinationRule">;

/** What the DestinationRules for one host say, merged. */
export interface DestinationRule {
  /** Oldest first. */
  readonly sources: readonly [ObjectName, ...ObjectName[]];
  readonly trafficPolicy: TrafficPolicy | undefined;
  readonly subsets: readonly Subset[];
}

export interface Caller {
  readonly namespace: string;
  readonly labels: Labels;
}

const nameOf = ({ kind, name, namespace }: ObjectName): ObjectName => ({ kind, name, namespace });

/** The oldest traffic policy wins, and so does the oldest subset of each name. */
function merge(first: RuleObject, others: readonly RuleObject[]): DestinationRule {
  const specs = [first, ...others].map(({ spec }) => spec);
  const subsets = groupBy(
    specs.flatMap((spec) => spec.subsets),
    ({ name }) => name,
  );
  return {
    sources: [nameOf(first), ...others.map(nameOf)],
    trafficPolicy: specs.find((spec) => spec.trafficPolicy)?.trafficPolicy,
    subsets: [...subsets.values()].flatMap((sameName) => sameName.slice(0, 1)),
  };
}

function applicableTo(caller: Caller, rules: readonly RuleObject[]): RuleObject[] {
  const selecting = rules.filter(({ namespace, spec: { workloadSelector } }) => {
    return workloadSelector && namespace === caller.namespace && selects(workloadSelector.matchLabels, caller.labels);
  });
  if (selecting.length > 0) return selecting;
  return rules.filter(({ namespace, spec: { workloadSelector, exportTo = [] } }) => {
    return !workloadSelector && isVisibleFrom(caller.namespace, { namespace, exportTo });
  });
}

export class DestinationRules {
  private readonly byNamespace = new Map<string, HostIndex<RuleObject>>();
  private readonly rootNamespace: string;

  constructor(rules: readonly RuleObject[], rootNamespace: string, domain: string) {
    this.rootNamespace = rootNamespace;
    for (const [namespace, group] of groupBy(rules, (rule) => rule.namespace)) {
      this.byNamespace.set(namespace, new HostIndex(group, ({ spec }) => [qualifyHost(spec.host, namespace, domain)]));
    }
  }

  /** Looks in the caller's namespace, then the service's, then the root namespace. The first to have a rule decides. */
  find(caller: Caller, service: Service): DestinationRule | undefined {
    const own = caller.namespace === this.rootNamespace ? [] : [caller.namespace];
    for (const namespace of [...own, service.namespace, this.rootNamespace]) {
      const rules = this.byNamespace.get(namespace)?.find(service.host);
      if (!rules?.length) continue;
      const [first, ...others] = applicableTo(caller, rules);
      if (first) return merge(first, others);
    }
    return undefined;
  }
}

const portLevel = (policy: TrafficPolicy | undefined, port: number): PortPolicy | undefined =>
  policy?.portLevelSettings?.find((settings) => settings.port.number === port);

/** Settings for a port replace the general ones whole. A subset's replace the rule's section by section. */
export function policyFor(rule: DestinationRule | undefined, port: number, subset?: Subset): PortPolicy {
  const general = portLevel(rule?.trafficPolicy, port) ?? rule?.trafficPolicy;
  return portLevel(subset?.trafficPolicy, port) ?? { ...general, ...subset?.trafficPolicy };
}
