import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { HostPort } from "../../src/base/address.ts";
import { LOOPBACK } from "./http.ts";

/** pilot-agent asks port 53 alone, which is ours to take inside the namespaces. */
export const SEALED_RESOLVER: HostPort = { host: LOOPBACK, port: 53 };

export function resolvConfOf({ host, port }: HostPort): string {
  const server = port === SEALED_RESOLVER.port ? host : `${host}:${port}`;
  return `nameserver ${server}\nsearch default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n`;
}

/** It has a thread of its own, or an agent that forwards would wait for the load generator. It ends with the process. */
export async function startResolver(port: number): Promise<HostPort> {
  const worker = new Worker(new URL("resolver-thread.mjs", import.meta.url), { workerData: { host: LOOPBACK, port } });
  const [boundPort] = (await once(worker, "message")) as [number];
  worker.unref();
  return { host: LOOPBACK, port: boundPort };
}
