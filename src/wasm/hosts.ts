import { BlockList, isIP } from "node:net";

const INTERNAL_RANGES = [
  "0.0.0.0/8",
  "10.0.0.0/8",
  "100.64.0.0/10",
  "127.0.0.0/8",
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.168.0.0/16",
  "::/127",
  "fc00::/7",
  "fe80::/10",
];

export function bareHostname(url: URL): string {
  return url.hostname.replace(/^\[|\]$|\.$/g, "");
}

export function hostWithPort(url: URL): string {
  return `${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`;
}

/** Loopback, private and link-local addresses. False for a name. */
export function isInternalAddress(address: string): boolean {
  const family = (text: string): "ipv4" | "ipv6" => (isIP(text) === 4 ? "ipv4" : "ipv6");
  const ranges = new BlockList();
  for (const [network = "", bits] of INTERNAL_RANGES.map((range) => range.split("/"))) {
    ranges.addSubnet(network, Number(bits), family(network));
  }
  return isIP(address) !== 0 && ranges.check(address, family(address));
}

/**
 * A registry tells us where to get a token, and must not be able to point us at Envoy's admin port or a cloud's
 * metadata service. Its own address is no such escape, wherever that is.
 */
export function mayAskForToken(realm: URL, registry: URL): boolean {
  if (realm.protocol !== "https:" && realm.protocol !== "http:") return false;
  if (realm.origin === registry.origin) return true;
  const host = bareHostname(realm);
  return !isInternalAddress(host) && !/(^|\.)localhost$|^metadata(\.google\.internal)?$/.test(host);
}

/** Whether `WASM_INSECURE_REGISTRIES` names the server. */
export function isListed(url: URL, hosts: readonly string[]): boolean {
  return hosts.some((host) => ["*", url.host, hostWithPort(url)].includes(host.toLowerCase()));
}
