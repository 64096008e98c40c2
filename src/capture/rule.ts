export const TABLES = ["mangle", "nat", "raw"] as const;
export type Table = (typeof TABLES)[number];

/** The chains of a sidecar. Ambient mode has others that start with `ISTIO_`, and those are never touched. */
const OWN_CHAINS = [
  "ISTIO_INBOUND",
  "ISTIO_OUTPUT",
  "ISTIO_OUTPUT_DNS",
  "ISTIO_REDIRECT",
  "ISTIO_IN_REDIRECT",
  "ISTIO_DIVERT",
  "ISTIO_TPROXY",
  "ISTIO_DROP",
] as const;

export type Chain = (typeof OWN_CHAINS)[number] | "PREROUTING" | "OUTPUT";

export interface Rule {
  readonly table: string;
  readonly chain: string;
  /** Matches and target, exactly as `iptables-save` prints them, so that rules compare as text. */
  readonly spec: string;
  /** It goes ahead of the rules that others have put in a built-in chain. */
  readonly first?: boolean;
}

/** The rules of one chain, in order. Lists are spread, and `false` stands for a rule that does not apply. */
export function chain(table: Table, name: Chain, ...specs: (string | readonly string[] | false)[]): Rule[] {
  return specs.flatMap((spec) => spec || []).map((spec) => ({ table, chain: name, spec }));
}

export function isOwnChain(name: string | undefined): boolean {
  return OWN_CHAINS.some((own) => own === name);
}

export function targetOf({ spec }: Rule): string | undefined {
  return /(?:^| )-[jg] (\S+)$/.exec(spec)?.[1];
}

export function formatRule(rule: Rule): string {
  return `-t ${rule.table} -A ${rule.chain} ${rule.spec}`;
}
