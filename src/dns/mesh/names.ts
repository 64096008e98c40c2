import type { NameEntry } from "../../wire/nds.ts";

/** Where the proxy lives, which decides the short names that it may use. */
export interface Home {
  readonly namespace: string;
  /** Such as `svc.cluster.local`. */
  readonly clusterDomain: string;
  /** The first label of the cluster domain: `svc`. */
  readonly serviceLabel: string;
}

export function homeOf(namespace: string, proxyDomain: string): Home {
  const labels = proxyDomain.split(".");
  if (labels[0] === namespace) labels.shift();
  return { namespace, clusterDomain: labels.join("."), serviceLabel: labels[0] ?? "" };
}

/** The names that an entry answers to, without final dots: its host first, then its short forms. */
export function namesOf(entry: NameEntry, home: Home): string[] {
  const { host, shortname, namespace } = entry;
  if (entry.registry !== "Kubernetes") return [host.endsWith(".") ? host.slice(0, -1) : host];
  if (host.endsWith(".")) return [];
  // `reviews.default` could mean two services if clusters with different domains both claimed it.
  if (home.clusterDomain === "" || !host.endsWith(home.clusterDomain)) return [host];
  const qualified = `${shortname}.${namespace}`;
  const names = [host, qualified, `${qualified}.${home.serviceLabel}`, ...entry.altHosts];
  if (namespace === home.namespace) names.push(shortname);
  return names;
}
