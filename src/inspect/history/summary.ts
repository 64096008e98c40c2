import type { TypeChanges } from "../diff/resources.ts";

const NOUNS = new Map([
  ["CDS", "cluster"],
  ["LDS", "listener"],
  ["RDS", "route config"],
  ["ECDS", "extension"],
  ["NDS", "DNS name"],
  ["PCDS", "trust bundle"],
  ["EDS", "endpoint set"],
  ["WDS", "workload"],
]);

/** The types that can be compared, in the order in which they are shown. */
export const COMPARABLE_TYPES: readonly string[] = [...NOUNS.keys()];

export function nounFor(type: string, count: number): string {
  return `${NOUNS.get(type) ?? type}${count === 1 ? "" : "s"}`;
}

function counted(type: string, names: readonly string[]): string {
  return `${names.length} ${nounFor(type, names.length)}`;
}

/** Such as `added cluster reviews; changed 2 listeners, route config 9080`. */
export function summarizeChanges(changes: readonly TypeChanges[]): string {
  const clauses = (["added", "changed", "removed"] as const).flatMap((verb) => {
    const items = changes.flatMap(({ type, [verb]: names }) => {
      if (names.length === 1) return [`${nounFor(type, 1)} ${names[0]}`.trimEnd()];
      return names.length > 1 ? [counted(type, names)] : [];
    });
    return items.length > 0 ? [`${verb} ${items.join(", ")}`] : [];
  });
  return clauses.join("; ") || "the same config";
}

/** For the oldest revision, in which everything counts as added. */
export function summarizeContents(changes: readonly TypeChanges[]): string {
  return changes.map(({ type, added }) => counted(type, added)).join(", ") || "an empty config";
}
