// What the rules depend on besides the flags: the host's addresses, resolvers and accounts.
import { isIPv4, isIPv6 } from "node:net";
import { networkInterfaces } from "node:os";
import { describeError } from "../base/errors.ts";
import { readOptionalText } from "../base/text.ts";
import { canonicalIp, isLinkLocal, isLoopback } from "../config/addresses.ts";
import type { CaptureConfig } from "../config/areas/capture.ts";
import type { Family } from "../config/capture-values.ts";
import type { Problems } from "../config/problems.ts";
import type { RunProgram } from "./programs.ts";

export interface Host {
  readonly addresses: readonly string[];
  /** Throws if the file is there and cannot be read. */
  readResolvConf(): string;
  idOf(database: "passwd" | "group", name: string): string | undefined;
}

/** The configuration, with every name turned into a number and the host's facts filled in. */
export interface Capture extends CaptureConfig {
  /** IPv4 is always among them. */
  readonly families: readonly Family[];
  readonly ipv6Only: boolean;
  readonly dnsServers: readonly string[];
}

const RESOLV_CONF = "/etc/resolv.conf";
const DEFAULT_PROXY_UID = "1337";

/** Node leaves out an interface that has no carrier yet, and to miss its IPv6 address would leave IPv6 uncaptured. */
function listAddresses(): string[] {
  const listed = Object.values(networkInterfaces()).flatMap((addresses = []) =>
    addresses.map(({ address }) => address),
  );
  const packed = readOptionalText("/proc/net/if_inet6")?.match(/^[0-9a-f]{32}/gm) ?? [];
  return [...listed, ...packed.flatMap((digits) => canonicalIp(digits.replace(/(.{4})(?!$)/g, "$1:")) ?? [])];
}

function findId(entries: string, name: string): string | undefined {
  const id = entries
    .split("\n")
    .find((entry) => entry.startsWith(`${name}:`))
    ?.split(":")[2];
  return id !== undefined && /^\d+$/.test(id) ? id : undefined;
}

export function thisHost(run: RunProgram): Host {
  return {
    addresses: listAddresses(),
    readResolvConf: () => readOptionalText(RESOLV_CONF) ?? "",
    // A VM may keep its accounts in a directory service, and a small image has no getent.
    idOf: (database, name) =>
      findId(readOptionalText(`/etc/${database}`) ?? "", name) ??
      findId(run("getent", [database, "--", name]).output, name),
  };
}

function readDnsServers(config: CaptureConfig, host: Host, problems: Problems): string[] {
  if (!config.redirectDns || config.captureAllDns) return [];
  const source = `file ${RESOLV_CONF}`;
  const remedy = "Name a server there, or add --capture-all-dns.";
  try {
    const named = host.readResolvConf().matchAll(/^[ \t]*nameserver[ \t]+([^\s%#;]+)/gm);
    const servers = [...named].flatMap(([, address = ""]) => canonicalIp(address) ?? []);
    if (servers.length === 0) problems.warn({ source, message: "it names no server, so DNS is not captured", remedy });
    return servers;
  } catch (error) {
    problems.error({ source, message: `cannot read it: ${describeError(error)}`, remedy });
    return [];
  }
}

type Owners = Pick<CaptureConfig, "proxyUids" | "proxyGids" | "ownerGroups" | "excludedOwnerGroups">;

function resolveOwners(config: CaptureConfig, host: Host, problems: Problems): Owners {
  const idsOf = (database: "passwd" | "group", names: readonly string[]): string[] =>
    names.flatMap((name) => {
      const id = /^\d/.test(name) ? name : host.idOf(database, name);
      if (id !== undefined) return id;
      const source = `${database === "passwd" ? "user" : "group"} ${name}`;
      problems.error({ source, message: "this host has none of that name", remedy: "Give its numeric id." });
      return [];
    });
  const users =
    config.proxyUids.length > 0 ? config.proxyUids : [host.idOf("passwd", config.envoyUser) ?? DEFAULT_PROXY_UID];
  return {
    proxyUids: idsOf("passwd", users),
    proxyGids: idsOf("group", config.proxyGids.length > 0 ? config.proxyGids : users),
    ownerGroups: config.ownerGroups === "*" ? "*" : idsOf("group", config.ownerGroups),
    excludedOwnerGroups: config.ownerGroups === "*" ? idsOf("group", config.excludedOwnerGroups) : [],
  };
}

export function resolveCapture(config: CaptureConfig, host: Host, problems: Problems): Capture {
  // ::6 is ours, from an earlier run.
  const addresses = host.addresses.filter((ip) => !isLoopback(ip) && !isLinkLocal(ip) && ip !== "::6");
  const hasIpv6 = addresses.some((ip) => isIPv6(ip));
  const ipv6Only = hasIpv6 && !addresses.some((ip) => isIPv4(ip));
  const dnsServers = readDnsServers(config, host, problems);
  return {
    ...config,
    ...resolveOwners(config, host, problems),
    families: ipv6Only || (hasIpv6 && config.dualStack) ? [4, 6] : [4],
    ipv6Only,
    redirectDns: config.redirectDns && (config.captureAllDns || dnsServers.length > 0),
    dnsServers,
  };
}
