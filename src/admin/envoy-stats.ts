// What the agent reads from the text form of Envoy's `/stats`.

export const PROGRESS_STATS = {
  clusters: "cluster_manager.cds.update_success",
  clustersRejected: "cluster_manager.cds.update_rejected",
  listeners: "listener_manager.lds.update_success",
  listenersRejected: "listener_manager.lds.update_rejected",
  workers: "listener_manager.workers_started",
  state: "server.state",
} as const;

/** The value of `server.state` for an Envoy that has finished starting and is not draining. */
const LIVE = 0;

function statsPath(filter: string): string {
  return `/stats?usedonly&filter=${encodeURIComponent(filter)}`;
}

export const progressPath = (): string => statsPath(`^(${Object.values(PROGRESS_STATS).join("|")})$`);
export const connectionsPath = (): string => statsPath("^listener\\..*downstream_cx_active$");

function parseStats(text: string): Map<string, number> {
  const lines = text.matchAll(/^(.+): (\d+)$/gm);
  return new Map(Array.from(lines, ([, name = "", value]) => [name, Number(value)]));
}

/** What a starting Envoy waits for, or `undefined` once it is ready. The text is the reply to {@link progressPath}. */
export function describeProgress(text: string): string | undefined {
  const stats = parseStats(text);
  const stat = (key: keyof typeof PROGRESS_STATS): number | undefined => stats.get(PROGRESS_STATS[key]);
  if (!stat("clusters")) {
    return stat("clustersRejected") ? "Envoy rejected its clusters (CDS)" : "Envoy has no clusters (CDS) yet";
  }
  if (!stat("listeners")) {
    if (stat("listenersRejected")) return "Envoy rejected its listeners (LDS)";
    return "Envoy has no listeners (LDS) yet; it asks for them once its clusters have their endpoints and certificates";
  }
  if (!stat("workers")) return "Envoy's listeners are waiting for their routes or certificates";
  return stat("state") === LIVE ? undefined : "Envoy does not report the state LIVE";
}

/** The connections that a drain waits for. The text is the reply to {@link connectionsPath}. */
export function countActiveConnections(text: string, ownPorts: readonly number[]): number {
  let total = 0;
  for (const [name, value] of parseStats(text)) {
    const listener = /^listener\.(.+)\.downstream_cx_active$/.exec(name)?.[1];
    if (listener === undefined || listener === "admin") continue;
    // These repeat a listener's total, thread by thread.
    if (/\.(worker_\d+|main_thread)$/.test(listener)) continue;
    // Internal listeners hold pooled tunnels open with no client behind them.
    if (listener.startsWith("envoy_internal_")) continue;
    const port = /^[\da-f._[\]]+_(\d+)$/.exec(listener)?.[1];
    if (!ownPorts.includes(Number(port))) total += value;
  }
  return total;
}
