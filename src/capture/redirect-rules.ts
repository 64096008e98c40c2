// The `nat` table: all outbound capture, and inbound capture in REDIRECT mode.
import type { Family } from "../config/capture-values.ts";
import { loopbackRange, PASSTHROUGH_SOURCE, singleAddress, toPort } from "./matches.ts";
import { capturesDns } from "./dns-rules.ts";
import type { Capture } from "./host.ts";
import { chain, type Rule } from "./rule.ts";

export function capturesInbound({ inboundPorts }: Capture): boolean {
  return inboundPorts.length > 0;
}

/** A match for each range of the family. `iptables-save` prints none for a range that holds every address. */
function destinations(ranges: Capture["outboundRanges"], family: Family): string[] {
  if (ranges === "*") return [""];
  return ranges
    .filter((range) => range.family === family)
    .map(({ cidr, prefixLength }) => (prefixLength > 0 ? `-d ${cidr} ` : ""));
}

/** What comes from a nested VM is that VM's outbound traffic, so it must never reach the inbound rules. */
function virtualInterfaceRules({ virtualInterfaces, outboundRanges }: Capture, family: Family): Rule[] {
  const names = virtualInterfaces.toReversed();
  const captured = destinations(outboundRanges, family).toReversed();
  return chain(
    "nat",
    "PREROUTING",
    captured.flatMap((destination) => names.map((name) => `${destination}-i ${name} -j ISTIO_REDIRECT`)),
    names.map((name) => `-i ${name} -j RETURN`),
  ).map((rule) => ({ ...rule, first: true }));
}

function inboundRules(capture: Capture): Rule[] {
  const { inboundPorts, excludedInboundPorts } = capture;
  const redirects = capture.mode !== "TPROXY" && capturesInbound(capture);
  const byPort =
    inboundPorts === "*"
      ? [...excludedInboundPorts.map((port) => `${toPort("tcp", port)} -j RETURN`), "-p tcp -j ISTIO_IN_REDIRECT"]
      : inboundPorts.map((port) => `${toPort("tcp", port)} -j ISTIO_IN_REDIRECT`);
  return [
    ...chain("nat", "PREROUTING", redirects && "-p tcp -j ISTIO_INBOUND"),
    ...chain("nat", "ISTIO_INBOUND", `${toPort("tcp", capture.tunnelPort)} -j RETURN`, redirects && byPort),
    ...chain("nat", "ISTIO_IN_REDIRECT", `-p tcp -j REDIRECT --to-ports ${capture.inboundPort}`),
  ];
}

/** Tells the proxy's own traffic from the app's, by one user or group of the proxy. */
function proxyOwnerSpecs(capture: Capture, family: Family, owner: "uid" | "gid", id: string): string[] {
  const { redirectDns, tunnelPort, outboundRanges } = capture;
  const match = `--${owner}-owner ${id}`;
  // A resolver on the Pod's own address must stay reachable for the agent.
  const exceptPorts =
    redirectDns && owner === "uid" ? `-m multiport ! --dports 53,${tunnelPort}` : `-m tcp ! --dport ${tunnelPort}`;
  const exceptDns = redirectDns ? "-p tcp -m tcp ! --dport 53 " : "";
  const capturesLoopback = outboundRanges !== "*" && outboundRanges.some((range) => range.isLoopback);
  return [
    // Envoy calls its own Pod through a service: that call is inbound too.
    `! -d ${loopbackRange(capture, family)} -o lo -p tcp ${exceptPorts} -m owner ${match} -j ISTIO_IN_REDIRECT`,
    // The app calls itself directly.
    ...(capturesLoopback ? [] : [`-o lo ${exceptDns}-m owner ! ${match} -j RETURN`]),
    // Whatever else Envoy sends must not come back to it.
    `-m owner ${match} -j RETURN`,
  ];
}

function ownerGroupSpecs({ ownerGroups, excludedOwnerGroups }: Capture): string[] {
  if (ownerGroups === "*") return excludedOwnerGroups.map((group) => `-m owner --gid-owner ${group} -j RETURN`);
  return [[...ownerGroups.map((group) => `-m owner ! --gid-owner ${group}`), "-j RETURN"].join(" ")];
}

function outboundRules(capture: Capture, family: Family): Rule[] {
  return [
    ...chain("nat", "OUTPUT", "-j ISTIO_OUTPUT"),
    ...chain(
      "nat",
      "ISTIO_OUTPUT",
      capture.excludedOutboundPorts.flatMap((port) => [
        `${toPort("tcp", port)} -j RETURN`,
        `${toPort("udp", port)} -j RETURN`,
      ]),
      `-s ${singleAddress(PASSTHROUGH_SOURCE[family])} -o lo -j RETURN`,
      capture.proxyUids.flatMap((id) => proxyOwnerSpecs(capture, family, "uid", id)),
      capture.proxyGids.flatMap((id) => proxyOwnerSpecs(capture, family, "gid", id)),
      ownerGroupSpecs(capture),
      capturesDns(capture, family) && "-j ISTIO_OUTPUT_DNS",
      `-d ${loopbackRange(capture, family)} -j RETURN`,
      destinations(capture.excludedOutboundRanges, family).map((destination) => `${destination}-j RETURN`),
      capture.outboundPorts.map((port) => `${toPort("tcp", port)} -j ISTIO_REDIRECT`),
      destinations(capture.outboundRanges, family).map((destination) => `${destination}-j ISTIO_REDIRECT`),
    ),
    ...chain("nat", "ISTIO_REDIRECT", `-p tcp -j REDIRECT --to-ports ${capture.envoyPort}`),
  ];
}

export function excludedInterfaceRules({ excludedInterfaces }: Capture, table: "nat" | "mangle"): Rule[] {
  return excludedInterfaces.flatMap((name) => [
    ...chain(table, "PREROUTING", `-i ${name} -j RETURN`),
    ...chain(table, "OUTPUT", `-o ${name} -j RETURN`),
  ]);
}

export function redirectRules(capture: Capture, family: Family): Rule[] {
  return [
    ...virtualInterfaceRules(capture, family),
    ...excludedInterfaceRules(capture, "nat"),
    ...inboundRules(capture),
    ...outboundRules(capture, family),
  ];
}
