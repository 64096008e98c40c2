import { isIP } from "node:net";
import type { Family } from "../config/capture-values.ts";
import { singleAddress, toPort, proxyOwnerMatches } from "./matches.ts";
import type { Capture } from "./host.ts";
import { chain, type Rule } from "./rule.ts";

const AGENT_DNS_PORT = 15053;
const PROXY_ZONE = "-j CT --zone 1";
const APP_ZONE = "-j CT --zone 2";

/** A match for each resolver of the family, or one empty match for them all. */
function resolvers(capture: Capture, family: Family, direction: "-s" | "-d"): string[] {
  if (capture.captureAllDns) return [""];
  return capture.dnsServers.filter((ip) => isIP(ip) === family).map((ip) => `${direction} ${singleAddress(ip)} `);
}

export function capturesDns(capture: Capture, family: Family): boolean {
  return capture.redirectDns && resolvers(capture, family, "-d").length > 0;
}

/**
 * The app's queries and the agent's go to one resolver, and only the app's are redirected. In one conntrack zone, a
 * source port that is used again would take the other's path, so each side gets a zone of its own.
 */
function zoneRules(capture: Capture, family: Family): Rule[] {
  return [
    ...chain("raw", "OUTPUT", "-j ISTIO_OUTPUT_DNS"),
    ...chain(
      "raw",
      "ISTIO_OUTPUT_DNS",
      proxyOwnerMatches(capture).flatMap((owner) => [
        `${toPort("udp", 53)} -m owner ${owner} ${PROXY_ZONE}`,
        `-p udp -m udp --sport ${AGENT_DNS_PORT} -m owner ${owner} ${APP_ZONE}`,
      ]),
      resolvers(capture, family, "-d").map((resolver) => `${resolver}${toPort("udp", 53)} ${APP_ZONE}`),
    ),
    ...chain("raw", "PREROUTING", capturesDns(capture, family) && "-j ISTIO_INBOUND"),
    ...chain(
      "raw",
      "ISTIO_INBOUND",
      resolvers(capture, family, "-s").map((resolver) => `${resolver}-p udp -m udp --sport 53 ${PROXY_ZONE}`),
    ),
  ];
}

export function dnsRules(capture: Capture, family: Family): Rule[] {
  if (!capture.redirectDns) return [];
  const redirects = (protocol: "tcp" | "udp"): string[] =>
    resolvers(capture, family, "-d").map(
      (resolver) => `${resolver}${toPort(protocol, 53)} -j REDIRECT --to-ports ${AGENT_DNS_PORT}`,
    );
  return [...chain("nat", "ISTIO_OUTPUT_DNS", redirects("tcp"), redirects("udp")), ...zoneRules(capture, family)];
}
