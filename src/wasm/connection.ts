import { request as plainRequest, type ClientRequest } from "node:http";
import { request as secureRequest, type RequestOptions } from "node:https";
import { connect, isIP } from "node:net";
import { connect as secureConnect, type ConnectionOptions } from "node:tls";
import { parseHostPort, type HostPort } from "../base/address.ts";
import { openTunnel, proxyFor, type HttpProxy, type ProxyVariables } from "../wire/http-proxy.ts";
import { bareHostname, hostWithPort } from "./hosts.ts";

export interface Outgoing {
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly tls: ConnectionOptions;
  /** Ends the request and its connection. */
  readonly signal: AbortSignal;
}

/** As Go chooses: `HTTPS_PROXY` or `HTTP_PROXY` by the scheme, unless `NO_PROXY` exempts the host. */
export function proxyOf(url: URL, variables: ProxyVariables): HttpProxy | undefined {
  const forPlainHttp = { ...variables, HTTPS_PROXY: variables.HTTP_PROXY, https_proxy: variables.http_proxy };
  return proxyFor(hostWithPort(url), url.protocol === "https:" ? variables : forPlainHttp);
}

/** Begins a request on a connection of its own, through the proxy if there is one. */
export async function openRequest(url: URL, outgoing: Outgoing, proxy: HttpProxy | undefined): Promise<ClientRequest> {
  const { method, headers, tls, signal } = outgoing;
  const isSecure = url.protocol === "https:";
  const options: RequestOptions = { method, headers, signal, agent: false };
  if (!proxy)
    return isSecure ? secureRequest(url, { ...options, ...(tls as RequestOptions) }) : plainRequest(url, options);

  const { host, port } = parseHostPort(proxy.address) as HostPort;
  if (!isSecure) {
    const toProxy = { host: url.host, ...(proxy.authorization && { "proxy-authorization": proxy.authorization }) };
    const path = url.origin + url.pathname + url.search;
    return plainRequest(url, { ...options, hostname: host, port, path, headers: { ...headers, ...toProxy } });
  }
  const socket = connect({ host, port, signal }).on("error", () => undefined);
  await openTunnel(socket, proxy, hostWithPort(url));
  const name = bareHostname(url);
  const secured = { ...tls, socket, host: name, servername: isIP(name) ? undefined : name };
  return secureRequest(url, {
    ...options,
    agent: undefined,
    defaultPort: 443,
    createConnection: () => secureConnect(secured),
  });
}
