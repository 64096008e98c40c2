// How Istio matches hosts, labels and namespaces.
import { isIP } from "node:net";
import type { Labels } from "../config/schema/common.ts";

export const compareText = (left: string, right: string): number => (left < right ? -1 : left > right ? 1 : 0);

export function addTo<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

export function groupBy<Key, Item>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) addTo(groups, keyOf(item), item);
  return groups;
}

export function selects(selector: Labels, labels: Labels): boolean {
  for (const name in selector) if (labels[name] !== selector[name]) return false;
  return true;
}

export function formatLabels(labels: Labels): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .join(",");
}

/** A name without a dot means the Kubernetes Service of that name in the namespace of the object that uses it. */
export function qualifyHost(host: string, namespace: string, domain: string): string {
  const isShort = !host.includes(".") && host !== "*" && isIP(host) === 0;
  return (isShort ? `${host}.${namespace}.svc.${domain}` : host).toLowerCase();
}

export function hostMatches(pattern: string, host: string): boolean {
  return pattern.startsWith("*") ? host.endsWith(pattern.slice(1)) : pattern === host;
}

export interface Exported {
  readonly namespace: string;
  /** Empty means everywhere. */
  readonly exportTo: readonly string[];
}

export function isVisibleFrom(viewer: string, { namespace, exportTo }: Exported): boolean {
  return exportTo.length === 0 || exportTo.some((to) => to === "*" || (to === "." ? namespace : to) === viewer);
}

/** Finds what was filed under a host, or else under the longest wildcard that covers it. */
export class HostIndex<Item> {
  private readonly items = new Map<string, Item[]>();
  private readonly wildcards: string[];

  constructor(items: Iterable<Item>, hostsOf: (item: Item) => readonly string[]) {
    for (const item of items) for (const host of hostsOf(item)) addTo(this.items, host, item);
    this.wildcards = [...this.items.keys()].filter((host) => host.startsWith("*")).sort((a, b) => b.length - a.length);
  }

  hosts(): string[] {
    return [...this.items.keys()];
  }

  find(host: string): readonly Item[] {
    const key = this.items.has(host) ? host : this.wildcards.find((pattern) => hostMatches(pattern, host));
    return this.items.get(key ?? host) ?? [];
  }
}
