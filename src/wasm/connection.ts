import { lookup } from "node:dns";
import { request as plainRequest, type ClientRequest } from "node:http";
import { request as secureRequest, type RequestOptions } from "node:https";
import { connect, isIP, type LookupFunction, type Socket } from "node:net";
import { connect as secureConnect, type ConnectionOptions } from "node:tls";
import { parseHostPort, type HostPort } from "../base/address.ts";
import { AgentError } from "../base/errors.ts";
import { proxyFor, type HttpProxy, type ProxyVariables } from "../wire/http-proxy.ts";
import { openTunnel } from "../wire/http-tunnel.ts";
import { bareHostname, hostWithPort, whyBlocked } from "./hosts.ts";

export interface Outgoing {
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  /** Asked for the module's server, and for a proxy that has TLS. */
  readonly tlsFor: (server: URL) => ConnectionOptions;
  readonly blockedRanges: readonly string[];
  /** Ends the request and its connection. */
  readonly signal: AbortSignal;
}

/** As Go chooses: `HTTPS_PROXY` or `HTTP_PROXY` by the scheme, unless `NO_PROXY` exempts the host. */
export function proxyOf(url: URL, variables: ProxyVariables): HttpProxy | undefined {
  const forPlainHttp = { ...variables, HTTPS_PROXY: variables.HTTP_PROXY, https_proxy: variables.http_proxy };
  return proxyFor(hostWithPort(url), url.protocol === "https:" ? variables : forPlainHttp);
}

function refusal(what: string, reason: string): AgentError {
  return new AgentError("WASM_BLOCKED", `${what}, which is ${reason}`, {
    remedy: "Serve the module, its redirects and its token service from another address.",
  });
}

/** The socket connects to the very addresses that were checked, so a name cannot change its answer in between. */
export function lookUpUnblocked(blockedRanges: readonly string[]): LookupFunction {
  return (name, options, callback) => {
    lookup(name, { ...options, all: true }, (error, found) => {
      if (error) return callback(error, []);
      const allowed = found.filter(({ address }) => !whyBlocked(address, blockedRanges));
      const [first] = allowed;
      if (first) return options.all ? callback(null, allowed) : callback(null, first.address, first.family);
      const address = found[0]?.address ?? "";
      callback(refusal(`${name} resolves to ${address}`, whyBlocked(address, blockedRanges) ?? "no address"), []);
    });
  };
}

/** Unlike gRPC, Go's HTTP client obeys the proxy's scheme. */
function connectToProxy({ scheme, address }: HttpProxy, { tlsFor, signal }: Outgoing): Socket {
  if (scheme !== "http" && scheme !== "https") {
    throw new AgentError("BAD_PROXY", `a ${scheme}:// proxy is not supported`, {
      remedy: "Name an http:// or https:// proxy, or list the module's host in NO_PROXY.",
    });
  }
  const { host, port } = parseHostPort(address) as HostPort;
  const socket = connect({ host, port, signal }).on("error", () => undefined);
  if (scheme === "http") return socket;
  return startTls(socket, host, tlsFor(new URL(`https://${address}`))).on("error", () => undefined);
}

function startTls(socket: Socket, host: string, tls: ConnectionOptions): Socket {
  return secureConnect({ ...tls, socket, host, servername: isIP(host) ? undefined : host });
}

/** Begins a request on a connection of its own, through the proxy if there is one. */
export async function openRequest(url: URL, outgoing: Outgoing, proxy: HttpProxy | undefined): Promise<ClientRequest> {
  const { method, headers, blockedRanges, signal } = outgoing;
  const name = bareHostname(url);
  const reason = whyBlocked(name, blockedRanges);
  if (reason) throw refusal(`no request may go to ${name}`, reason);
  const tls = outgoing.tlsFor(url);
  const isSecure = url.protocol === "https:";
  const options: RequestOptions = { method, headers, signal, agent: false };
  if (!proxy) {
    const direct = { ...options, lookup: lookUpUnblocked(blockedRanges) };
    return isSecure ? secureRequest(url, { ...direct, ...(tls as RequestOptions) }) : plainRequest(url, direct);
  }

  const socket = connectToProxy(proxy, outgoing);
  const proxied = { ...options, agent: undefined };
  if (!isSecure) {
    const toProxy = { host: url.host, ...(proxy.authorization && { "proxy-authorization": proxy.authorization }) };
    const path = url.origin + url.pathname + url.search;
    return plainRequest(url, { ...proxied, path, headers: { ...headers, ...toProxy }, createConnection: () => socket });
  }
  await openTunnel(socket, proxy, hostWithPort(url));
  return secureRequest(url, { ...proxied, defaultPort: 443, createConnection: () => startTls(socket, name, tls) });
}
