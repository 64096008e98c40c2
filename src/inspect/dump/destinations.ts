import { type Message, messagesAt, numberAt, textAt } from "./message.ts";

export interface Destination {
  readonly cluster: string;
  /** Only in a split. */
  readonly share?: { readonly weight: number; readonly total: number };
}

/** The clusters that a route's action, or a TCP proxy, sends to. */
export function destinationsOf(action: Message | undefined): Destination[] {
  const cluster = textAt(action, "cluster");
  if (cluster) return [{ cluster }];
  const weighted = messagesAt(action, "weighted_clusters", "clusters");
  const total = weighted.reduce((sum, entry) => sum + numberAt(entry, "weight"), 0);
  return weighted
    .map((entry) => ({ cluster: textAt(entry, "name"), share: { weight: numberAt(entry, "weight"), total } }))
    .filter((destination) => destination.cluster !== "");
}

export function mirrorsOf(action: Message | undefined): string[] {
  const clusters = messagesAt(action, "request_mirror_policies").map((policy) => textAt(policy, "cluster"));
  return clusters.filter((cluster) => cluster !== "");
}

/** `80%`, or `3/4` where the weights do not add up to 100, so that the weight is always shown as it was written. */
export function formatShare({ weight, total }: NonNullable<Destination["share"]>): string {
  return total === 100 ? `${weight}%` : `${weight}/${total}`;
}

export function formatDestination({ cluster, share }: Destination): string {
  return share ? `${cluster} (${formatShare(share)})` : cluster;
}
