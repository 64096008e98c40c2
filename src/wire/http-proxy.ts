import { request } from "node:http";
import { BlockList, isIP, type Socket } from "node:net";
import { parseHostPort, type HostPort } from "../base/address.ts";
import { AgentError } from "../base/errors.ts";

export type ProxyVariables = Readonly<Record<string, string | undefined>>;

export interface HttpProxy {
  readonly address: string;
  /** The value of `Proxy-Authorization`. */
  readonly authorization?: string;
}

function isInRange(host: string, range: string, prefixLength?: number): boolean {
  if (isIP(host) === 0 || isIP(host) !== isIP(range)) return false;
  const [family, bits] = isIP(host) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if ((prefixLength ?? bits) > bits) return false;
  const ranges = new BlockList();
  ranges.addSubnet(range, prefixLength ?? bits, family);
  return ranges.check(host, family);
}

/** One entry of `NO_PROXY`, by Go's rules: `a.com` covers its subdomains too, and `.a.com` covers only those. */
function exempts(entry: string, { host, port }: HostPort): boolean {
  if (entry === "*") return true;
  const [, range, prefixLength] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (range) return isInRange(host, range, Number(prefixLength));
  const pattern = parseHostPort(entry) ?? { host: entry, port };
  if (pattern.port !== port || pattern.host === "") return false;
  if (isIP(pattern.host) || isIP(host)) return isInRange(host, pattern.host);
  const domain = pattern.host.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function decodeUser({ username, password }: URL): string {
  try {
    return decodeURIComponent(`${username}:${password}`);
  } catch {
    throw new AgentError("BAD_PROXY", "the user or password in HTTPS_PROXY is not URL-encoded", {
      remedy: "Write each % in it as %25.",
    });
  }
}

function parseProxy(text: string): HttpProxy {
  const withScheme = text.includes("://") ? text : `http://${text}`;
  if (!withScheme.startsWith("http://") || !URL.canParse(withScheme)) {
    // The value is left out, since it may hold a password.
    throw new AgentError("BAD_PROXY", "HTTPS_PROXY is not the URL of a plain HTTP proxy", {
      remedy: "Write it as http://[user:password@]host:port, or list the control plane in NO_PROXY.",
    });
  }
  const url = new URL(withScheme);
  const authorization = url.username ? `Basic ${Buffer.from(decodeUser(url)).toString("base64")}` : undefined;
  return { address: `${url.hostname}:${url.port || 80}`, authorization };
}

/** The proxy that Go's gRPC would use for the address. As there, loopback is always dialled directly. */
export function proxyFor(address: string, variables: ProxyVariables): HttpProxy | undefined {
  const proxy = variables.HTTPS_PROXY || variables.https_proxy;
  const target = parseHostPort(address.toLowerCase());
  if (!proxy || !target || target.host === "localhost") return undefined;
  const exempted = `127.0.0.0/8,::1,${variables.NO_PROXY || variables.no_proxy || ""}`.toLowerCase().split(",");
  return exempted.some((entry) => exempts(entry.trim(), target)) ? undefined : parseProxy(proxy);
}

/** Turns a connection to the proxy into one to `address`. */
export function openTunnel(socket: Socket, proxy: HttpProxy, address: string): Promise<void> {
  const headers = { host: address, ...(proxy.authorization && { "proxy-authorization": proxy.authorization }) };
  return new Promise((resolve, reject) => {
    request({ method: "CONNECT", path: address, headers, createConnection: () => socket })
      .on("error", reject)
      .once("connect", ({ statusCode }, _socket, alreadyRead: Buffer) => {
        if (alreadyRead.length > 0) socket.unshift(alreadyRead);
        if (statusCode === 200) resolve();
        else reject(new Error(`the proxy ${proxy.address} refused the tunnel with status ${statusCode}`));
      })
      .end();
  });
}
