// Which addresses the proxy listens on, and so which nameservers would be the proxy itself.
import { networkInterfaces } from "node:os";
import type { HostPort } from "../base/address.ts";
import { ipBytes } from "./ip.ts";

const IPV4_MAPPED_PREFIX = "0.0.0.0.0.0.0.0.0.0.255.255.";

/** One spelling for each address, so that `::ffff:127.0.0.1` is `127.0.0.1` and `0::1` is `::1`. */
function canonical(host: string): string {
  const dotted = ipBytes(host)?.join(".") ?? host;
  return dotted.startsWith(IPV4_MAPPED_PREFIX) ? dotted.slice(IPV4_MAPPED_PREFIX.length) : dotted;
}

export function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}

/** The hosts to try for the host of `DNS_PROXY_ADDR`. As in Go, any wildcard means both families. */
export function hostsToListenOn(host: string): string[] {
  if (host === "localhost") return ["127.0.0.1", "::1"];
  return host === "" || isWildcard(host) ? ["::", "0.0.0.0"] : [host];
}

/** Some sandboxes forbid the call, and then the wildcard socket has to do alone. */
function readInterfaces(): ReturnType<typeof networkInterfaces> {
  try {
    return networkInterfaces();
  } catch {
    return {};
  }
}

/** The addresses of this machine that a wildcard covers. */
export function localAddresses(wildcard: string): string[] {
  return Object.entries(readInterfaces()).flatMap(([zone, addresses = []]) =>
    addresses
      .filter(({ family }) => wildcard === "::" || family === "IPv4")
      .map(({ address, scopeid }) => (scopeid ? `${address}%${zone}` : address)),
  );
}

/** Whether a query sent to the server would arrive at the listener. */
export function reaches(server: HostPort, listener: HostPort): boolean {
  if (server.port !== listener.port) return false;
  // Linux takes the unspecified address to mean loopback.
  const target = canonical({ "0.0.0.0": "127.0.0.1", "::": "::1" }[server.host] ?? server.host);
  if (!isWildcard(listener.host)) return target === canonical(listener.host);
  const isIpv4Loopback = /^127(\.\d+){3}$/.test(target);
  return isIpv4Loopback || localAddresses(listener.host).some((local) => canonical(local) === target);
}
