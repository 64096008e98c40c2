import { CDS, EDS, LDS, RDS } from "../../wire/type-urls.ts";
import { compareText } from "../model/names.ts";
import type { Client } from "./publisher.ts";
import type { Watch } from "./session.ts";

/** These four also appear at the top level, where older tools look for them. */
const FLAT_NAMES = { cluster: CDS, listener: LDS, route: RDS, endpoint: EDS };

function describeWatch({ nonceSent, nonceAcked, sentAtMs, lastError }: Watch): object {
  const sentTime = nonceSent ? new Date(sentAtMs).toISOString() : undefined;
  return { sent: nonceSent || undefined, acked: nonceAcked || undefined, sentTime, lastError };
}

function describeClient({ proxy, session: { watches } }: Client): object {
  const flat = Object.entries(FLAT_NAMES).flatMap(([name, typeUrl]): [string, string | undefined][] => [
    [`${name}_sent`, watches.get(typeUrl)?.nonceSent || undefined],
    [`${name}_acked`, watches.get(typeUrl)?.nonceAcked || undefined],
  ]);
  return {
    cluster_id: proxy.clusterId || undefined,
    proxy: proxy.id,
    proxy_type: proxy.type,
    istio_version: proxy.istioVersion || undefined,
    ...Object.fromEntries(flat),
    resources: Object.fromEntries([...watches].map(([typeUrl, watch]) => [typeUrl, describeWatch(watch)])),
  };
}

/** The body of istiod's `/debug/syncz`. Empty fields are left out, as there. */
export function syncStatus(clients: Iterable<Client>): object[] {
  return [...clients].sort((left, right) => compareText(left.proxy.id, right.proxy.id)).map(describeClient);
}
