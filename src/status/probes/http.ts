import { once } from "node:events";
import { Agent, type OutgoingHttpHeaders } from "node:http";
import { isIP, type Socket } from "node:net";
import { formatHostPort } from "../../base/address.ts";
import type { Header, HttpProbe } from "../../config/areas/probe.ts";
import { dialApp } from "./dial.ts";
import { callOverHttp2, getOverHttp1, type Exchange } from "./exchange.ts";

const MOST_REQUESTS = 10;
const FOLLOWED_STATUSES = [301, 302, 303, 307, 308];
const KEPT_DIAL_TIMEOUT_MS = 30_000;

/** They describe one connection or a body, and the probe has its own connection and no body. */
const CONNECTION_HEADER =
  /^(connection|keep-alive|proxy-connection|upgrade|http2-settings|te|trailer|transfer-encoding|content-length|expect)$/;

export interface HttpProbeOptions {
  readonly headers: readonly Header[];
  readonly offersHttp2: boolean;
  /** Without it, each request has a connection of its own. */
  readonly kept?: KeptConnections;
}

interface Connection {
  readonly socket: Socket;
  readonly isHttp2: boolean;
}

async function connectTo(probe: HttpProbe, offersHttp2: boolean, signal: AbortSignal): Promise<Connection> {
  const tls = probe.secure ? await import("node:tls") : undefined;
  const plain = await dialApp(probe, signal);
  if (!tls) return { socket: plain, isHttp2: false };
  const socket = tls.connect({
    socket: plain,
    servername: isIP(probe.host) ? undefined : probe.host,
    ALPNProtocols: offersHttp2 ? ["h2", "http/1.1"] : ["http/1.1"],
    // As with kubelet: a probe asks whether the app is up, not who it is.
    rejectUnauthorized: false,
  });
  socket.on("error", () => undefined);
  try {
    await once(socket, "secureConnect", { signal });
  } catch (error) {
    socket.destroy();
    // OpenSSL's full message has a thread id and a source path in it.
    throw error instanceof Error && "reason" in error ? new Error(`TLS failed: ${String(error.reason)}`) : error;
  }
  return { socket, isHttp2: socket.alpnProtocol === "h2" };
}

/** Connections that stay open between probes. */
export class KeptConnections {
  private readonly plain = this.pool(false);
  private readonly secure = this.pool(true);

  agentFor(probe: HttpProbe): Agent {
    return probe.secure ? this.secure : this.plain;
  }

  close(): void {
    this.plain.destroy();
    this.secure.destroy();
  }

  private pool(secure: boolean): Agent {
    type Done = (error: unknown, socket?: Socket) => void;
    const createConnection = ({ host, port }: HttpProbe, done: Done): void => {
      const probe: HttpProbe = { kind: "http", host, port, secure, path: "/" };
      connectTo(probe, false, AbortSignal.timeout(KEPT_DIAL_TIMEOUT_MS)).then(({ socket }) => done(null, socket), done);
    };
    return Object.assign(new Agent({ keepAlive: true, maxFreeSockets: 2 }), { createConnection });
  }
}

/** Keeps the first spelling of each name, and every value of a repeated header. */
function groupHeaders(headers: readonly Header[]): OutgoingHttpHeaders {
  const groups = new Map<string, [name: string, values: string[]]>();
  for (const [name, value] of headers) {
    const key = name.toLowerCase();
    if (key === "host" || CONNECTION_HEADER.test(key)) continue;
    const [spelling, earlier] = groups.get(key) ?? [name, []];
    groups.set(key, [spelling, [...earlier, value]]);
  }
  return Object.fromEntries(groups.values());
}

async function get(probe: HttpProbe, host: string, options: HttpProbeOptions, signal: AbortSignal): Promise<Exchange> {
  const headers = groupHeaders(options.headers);
  if (options.kept) {
    const pooled = { agent: options.kept.agentFor(probe), host: probe.host, port: probe.port };
    return getOverHttp1(pooled, probe.path, { Host: host, ...headers }, signal);
  }
  const { socket, isHttp2 } = await connectTo(probe, options.offersHttp2, signal);
  try {
    if (isHttp2) {
      const target = { ":scheme": "https", ":authority": host, ":path": probe.path };
      return await callOverHttp2(socket, { ...target, ...headers }, undefined, signal);
    }
    const all = { Host: host, ...headers, Connection: "close" };
    return await getOverHttp1({ createConnection: () => socket }, probe.path, all, signal);
  } finally {
    socket.destroy();
  }
}

function urlOf(probe: HttpProbe): URL {
  return new URL(`${probe.secure ? "https" : "http"}://${formatHostPort(probe)}${probe.path}`);
}

/** As kubelet does after a redirect: a Referer of the probe's own stays, and an HTTPS URL is not told over HTTP. */
function withReferer(headers: readonly Header[], from: HttpProbe, to: HttpProbe): readonly Header[] {
  const hasReferer = headers.some(([name]) => name.toLowerCase() === "referer");
  return hasReferer || (from.secure && !to.secure) ? headers : [...headers, ["Referer", urlOf(from).href]];
}

/** Gives `undefined` for a redirect to another host, which kubelet does not follow. */
function follow(probe: HttpProbe, location: string): HttpProbe | undefined {
  const from = urlOf(probe);
  const to = new URL(location, from);
  if (to.hostname !== from.hostname || !/^https?:$/.test(to.protocol)) return undefined;
  const secure = to.protocol === "https:";
  return { ...probe, secure, port: Number(to.port) || (secure ? 443 : 80), path: to.pathname + to.search };
}

/** The last reply, after the redirects that kubelet would follow. Rejects if there is none. */
export async function probeHttp(first: HttpProbe, options: HttpProbeOptions, signal: AbortSignal): Promise<Exchange> {
  let probe = first;
  let { headers } = options;
  let host = options.headers.find(([name]) => name.toLowerCase() === "host")?.[1];
  for (let requests = 1; ; requests++) {
    const reply = await get(probe, host || formatHostPort(probe), { ...options, headers }, signal);
    const location = FOLLOWED_STATUSES.includes(reply.status) ? reply.headers.location : undefined;
    const next = location && follow(probe, location);
    if (!next) return reply;
    if (requests === MOST_REQUESTS) throw new Error(`stopped after ${MOST_REQUESTS} redirects`);
    // A chosen Host header lasts only across relative redirects.
    if (URL.canParse(location)) host = undefined;
    headers = withReferer(options.headers, probe, next);
    probe = next;
  }
}
