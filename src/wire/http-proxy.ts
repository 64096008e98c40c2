import { BlockList, isIP } from "node:net";
import { parseHostPort, type HostPort } from "../base/address.ts";

export type ProxyVariables = Readonly<Record<string, string | undefined>>;

export interface HttpProxy {
  /** As written, in lower case. gRPC ignores it, and speaks plain HTTP to every proxy. */
  readonly scheme: string;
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

/** Returns `undefined` for a value that is no URL. Go then dials directly. */
export function parseProxy(text: string): HttpProxy | undefined {
  const [, written = "http", rest] = /^(?:([a-z][a-z\d+.-]*):\/\/)?(.*)$/is.exec(text) ?? [];
  const scheme = written.toLowerCase();
  const isSecure = scheme === "https";
  try {
    const { username, password, hostname, port } = new URL(`${isSecure ? "https" : "http"}://${rest}`);
    const login = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
    const address = `${hostname}:${port || (isSecure ? 443 : 80)}`;
    return { scheme, address, authorization: username ? `Basic ${login}` : undefined };
  } catch {
    return undefined;
  }
}

/** The proxy that Go's gRPC would use for the address. As there, loopback is always dialled directly. */
export function proxyFor(address: string, variables: ProxyVariables): HttpProxy | undefined {
  const proxy = variables.HTTPS_PROXY || variables.https_proxy;
  const target = parseHostPort(address.toLowerCase());
  if (!proxy || !target || target.host === "localhost") return undefined;
  const exempted = `127.0.0.0/8,::1,${variables.NO_PROXY || variables.no_proxy || ""}`.toLowerCase().split(",");
  return exempted.some((entry) => exempts(entry.trim(), target)) ? undefined : parseProxy(proxy);
}
