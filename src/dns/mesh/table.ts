import type { NameEntry } from "../../wire/nds.ts";
import { ipBytes } from "../ip.ts";
import { TYPE } from "../message/format.ts";
import { Arena } from "./arena.ts";
import { NameIndex } from "./name-index.ts";
import { type Home, namesOf } from "./names.ts";

/** Addresses of one family, back to back in `bytes`, ready to be copied into records. */
export interface Addresses {
  readonly bytes: Buffer;
  readonly start: number;
  readonly count: number;
  /** 4 or 16. */
  readonly width: number;
}

export interface Match {
  readonly addresses: Addresses;
  /** Set when the client had appended its search domain: the name without it. */
  readonly canonicalName: string | undefined;
}

/** One host in the arena: how many addresses it has of each family, then the IPv4 ones, then the IPv6 ones. */
const HOST = { ipv4Count: 0, ipv6Count: 4, addresses: 8 } as const;
const IPV4_BYTES = 4;
const IPV6_BYTES = 16;

/** What a query can spell without escapes. */
const ASKABLE_NAME = /^[!-[\]-~]{1,253}$/;
const USUAL_NAMES_PER_HOST = 3;

/** The mesh's names and their addresses. Search-path names and wildcards are worked out at lookup, not stored. */
export class MeshTable {
  hostCount = 0;
  private readonly home: Home;
  private readonly index: NameIndex;
  private readonly hosts = new Arena();
  private hasWildcards = false;

  constructor(home: Home, expectedHosts: number) {
    this.home = home;
    this.index = new NameIndex(expectedHosts * USUAL_NAMES_PER_HOST);
  }

  add(entry: NameEntry): void {
    const names = namesOf(entry, this.home);
    const host = names.length > 0 ? this.storeAddresses(entry.ips) : undefined;
    if (host === undefined) return;
    this.hostCount++;
    names.forEach((spelled, position) => {
      const name = spelled.toLowerCase();
      // A host's own name beats another's short form, in whichever order the two arrive.
      if (!ASKABLE_NAME.test(name) || (position > 0 && this.index.get(name) !== undefined)) return;
      this.index.set(name, host);
      this.hasWildcards ||= name.startsWith("*.");
    });
  }

  /** `searchSuffix` is the client's first search domain with a dot before it, or empty. `type` is A or AAAA. */
  lookUp(name: string, type: number, searchSuffix: string): Match | undefined {
    for (let key: string | undefined = name; key !== undefined; key = this.nextWildcard(key)) {
      const direct = this.index.get(key);
      if (direct !== undefined) return { addresses: this.addressesOf(direct, type), canonicalName: undefined };
      const searched = this.findWithoutSuffix(key, searchSuffix);
      if (searched === undefined) continue;
      // Clients reject a chain with a literal `*` in it, so a query that has one is answered directly.
      const canonicalName = name.includes("*") ? undefined : name.slice(0, -searchSuffix.length);
      return { addresses: this.addressesOf(searched, type), canonicalName };
    }
    return undefined;
  }

  /** From `a.b.test` to `*.b.test`, then to `*.test`. */
  private nextWildcard(key: string): string | undefined {
    if (!this.hasWildcards) return undefined;
    const dot = key.indexOf(".", key.startsWith("*.") ? 2 : 0);
    return dot < 0 ? undefined : `*${key.slice(dot)}`;
  }

  private findWithoutSuffix(key: string, searchSuffix: string): number | undefined {
    if (searchSuffix === "" || !key.endsWith(searchSuffix)) return undefined;
    const stem = key.slice(0, -searchSuffix.length);
    return stem === "*" || stem.endsWith(searchSuffix) ? undefined : this.index.get(stem);
  }

  /** Gives `undefined`, and stores nothing, if none of the addresses is valid. */
  private storeAddresses(ips: readonly string[]): number | undefined {
    const valid = ips.map(ipBytes).filter((address) => address !== undefined);
    if (valid.length === 0) return undefined;
    const ipv4Count = valid.filter((address) => address.length === IPV4_BYTES).length;
    const host = this.hosts.reserve(HOST.addresses);
    this.hosts.bytes.writeUInt32LE(ipv4Count, host + HOST.ipv4Count);
    this.hosts.bytes.writeUInt32LE(valid.length - ipv4Count, host + HOST.ipv6Count);
    for (const address of valid.sort((first, second) => first.length - second.length)) {
      const offset = this.hosts.reserve(address.length);
      this.hosts.bytes.set(address, offset);
    }
    return host;
  }

  private addressesOf(host: number, type: number): Addresses {
    const { bytes } = this.hosts;
    const start = host + HOST.addresses;
    const ipv4Count = bytes.readUInt32LE(host + HOST.ipv4Count);
    if (type === TYPE.a) return { bytes, start, count: ipv4Count, width: IPV4_BYTES };
    const count = bytes.readUInt32LE(host + HOST.ipv6Count);
    return { bytes, start: start + ipv4Count * IPV4_BYTES, count, width: IPV6_BYTES };
  }
}
