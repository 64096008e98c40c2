import { isIPv4, isIPv6 } from "node:net";

const IPV6_GROUPS = 8;

function groupBytes(groups: string): number[] {
  if (groups === "") return [];
  return groups.split(":").flatMap((group) => {
    if (group.includes(".")) return group.split(".").map(Number);
    const value = parseInt(group, 16);
    return [value >> 8, value & 0xff];
  });
}

/** The 4 or 16 bytes of an address, without its zone. Gives `undefined` for text that is not an address. */
export function ipBytes(text: string): number[] | undefined {
  if (isIPv4(text)) return text.split(".").map(Number);
  if (!isIPv6(text)) return undefined;
  const [head = [], tail = []] = text.replace(/%.*/, "").split("::").map(groupBytes);
  const zeros = new Array<number>(IPV6_GROUPS * 2 - head.length - tail.length).fill(0);
  return [...head, ...zeros, ...tail];
}

export function udpTypeOf(host: string): "udp4" | "udp6" {
  return host.includes(":") ? "udp6" : "udp4";
}

/** For `dgram.createSocket`. Its own lookup waits a tick for each packet, even when the host is an address. */
export function literalLookup(
  host: string,
  _options: unknown,
  callback: (error: null, address: string, family: number) => void,
): void {
  callback(null, host, host.includes(":") ? 6 : 4);
}
