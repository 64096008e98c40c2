// The `mangle` table: inbound capture in TPROXY mode, which keeps the caller's address, and dropping invalid packets.
import type { Family } from "../config/capture-values.ts";
import { loopbackRange, PASSTHROUGH_SOURCE, singleAddress, toPort, proxyOwnerMatches } from "./matches.ts";
import type { Capture } from "./host.ts";
import { capturesInbound, excludedInterfaceRules } from "./redirect-rules.ts";
import { chain, type Rule } from "./rule.ts";

/** 1338: on Envoy's calls to its own Pod, which are the only loopback traffic to capture. */
const SELF_CALL_MARK = "0x53a";
export const MARK_AS_SELF_CALL = `-j MARK --set-xmark ${SELF_CALL_MARK}/0xffffffff`;

const WHOLE_MARK = "--nfmask 0xffffffff --ctmask 0xffffffff";

export function formatMark(mark: number): string {
  return `0x${mark.toString(16)}`;
}

/**
 * Envoy calls the app from the caller's address, on a marked socket. These rules put that mark on the app's replies,
 * so that they are routed back to Envoy instead of out to the caller.
 */
export function replyMarkRules(mark: string, selfCallSpecs: readonly string[] = []): Rule[] {
  return [
    ...chain("mangle", "PREROUTING", `-p tcp -m mark --mark ${mark} -j CONNMARK --save-mark ${WHOLE_MARK}`),
    ...chain(
      "mangle",
      "OUTPUT",
      `-o lo -p tcp -m mark --mark ${mark} -j RETURN`,
      selfCallSpecs,
      `-p tcp -m connmark --mark ${mark} -j CONNMARK --restore-mark ${WHOLE_MARK}`,
    ),
  ];
}

function interceptRules(capture: Capture, family: Family, mark: string): Rule[] {
  const { inboundPorts, excludedInboundPorts, inboundPort } = capture;
  const intercept = (match: string): string[] => [
    `${match} -m conntrack --ctstate RELATED,ESTABLISHED -j ISTIO_DIVERT`,
    `${match} -j ISTIO_TPROXY`,
  ];
  const byPort =
    inboundPorts === "*"
      ? [...excludedInboundPorts.map((port) => `${toPort("tcp", port)} -j RETURN`), ...intercept("-p tcp")]
      : inboundPorts.flatMap((port) => intercept(toPort("tcp", port)));
  const toEnvoy = `-j TPROXY --on-port ${inboundPort} --on-ip ${family === 4 ? "0.0.0.0" : "::"} --tproxy-mark ${mark}/0xffffffff`;
  return [
    ...chain("mangle", "PREROUTING", "-p tcp -j ISTIO_INBOUND"),
    ...chain("mangle", "ISTIO_INBOUND", byPort),
    ...chain("mangle", "ISTIO_DIVERT", `-j MARK --set-xmark ${mark}/0xffffffff`, "-j ACCEPT"),
    ...chain("mangle", "ISTIO_TPROXY", `! -d ${loopbackRange(capture, family)} -p tcp ${toEnvoy}`),
  ];
}

function tproxyRules(capture: Capture, family: Family): Rule[] {
  const mark = formatMark(capture.tproxyMark);
  const selfCall = (owner: string): string =>
    `! -d ${loopbackRange(capture, family)} -o lo -p tcp -m owner ${owner} ${MARK_AS_SELF_CALL}`;
  return [
    ...chain(
      "mangle",
      "ISTIO_INBOUND",
      `-p tcp -m mark --mark ${mark} -j RETURN`,
      `-s ${singleAddress(PASSTHROUGH_SOURCE[family])} -i lo -p tcp -j RETURN`,
      `-i lo -p tcp -m mark ! --mark ${SELF_CALL_MARK} -j RETURN`,
    ),
    ...(capturesInbound(capture) ? interceptRules(capture, family, mark) : []),
    ...replyMarkRules(mark, proxyOwnerMatches(capture).map(selfCall)),
  ];
}

export function mangleRules(capture: Capture, family: Family): Rule[] {
  const isTproxy = capture.mode === "TPROXY";
  return [
    ...(isTproxy ? excludedInterfaceRules(capture, "mangle") : []),
    ...chain("mangle", "PREROUTING", capture.dropInvalid && "-m conntrack --ctstate INVALID -j ISTIO_DROP"),
    ...chain("mangle", "ISTIO_DROP", capture.dropInvalid && "-j DROP"),
    ...(isTproxy ? tproxyRules(capture, family) : []),
  ];
}
