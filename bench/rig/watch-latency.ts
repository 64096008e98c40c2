// Requests go out on a timer, not one after another, so a pause delays all those that fall in it and not just one.
import { HEADER } from "../../src/dns/message/format.ts";
import { connectDns, encodeQuery, hasAnswer } from "./dns-client.ts";
import { get } from "./http.ts";
import { hostOf, serviceName } from "./objects.ts";
import { PROBE_PATH, type Sidecar } from "./sidecar.ts";
import { timed } from "./wait.ts";

const DNS_INTERVAL_MS = 2;
const PROBE_INTERVAL_MS = 20;
/** After this long, a C library gives a query up. */
const DNS_LOST_MS = 5000;

/** Stops asking, and gives each request's latency in milliseconds. Throws if any failed. */
type Finish = () => Promise<number[]>;

function repeat(what: string, intervalMs: number, request: () => Promise<unknown>): Finish {
  const requests: Promise<number | undefined>[] = [];
  const timer = setInterval(() => requests.push(timed(request).catch(() => undefined)), intervalMs).unref();
  return async () => {
    clearInterval(timer);
    const latencies = (await Promise.all(requests)).filter((latency) => latency !== undefined);
    const failures = requests.length - latencies.length;
    if (failures > 0) throw new Error(`${failures} of ${requests.length} ${what} failed`);
    return latencies;
  };
}

export async function watchDns({ ports }: Sidecar): Promise<Finish> {
  const socket = (await connectDns(ports.dns)).unref();
  const waiting = new Map<number, () => void>();
  socket.on("message", (response) => hasAnswer(response) && waiting.get(response.readUInt16BE(HEADER.id))?.());
  let sent = 0;
  const ask = (): Promise<void> =>
    new Promise((resolve, reject) => {
      const query = encodeQuery(hostOf(serviceName(0)), sent++);
      const lost = setTimeout(reject, DNS_LOST_MS);
      waiting.set(query.readUInt16BE(HEADER.id), () => resolve(clearTimeout(lost)));
      socket.send(query);
    });
  const finish = repeat("DNS queries", DNS_INTERVAL_MS, ask);
  return () => finish().finally(() => socket.close());
}

export function watchProbes({ ports }: Sidecar): Finish {
  return repeat("probes", PROBE_INTERVAL_MS, () => get(ports.status, PROBE_PATH));
}
