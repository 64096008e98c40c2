import type { Family } from "../config/capture-values.ts";
import type { Capture } from "./host.ts";

/** Envoy connects to its app from this address, and the agent probes from it, so that neither is captured again. */
export const PASSTHROUGH_SOURCE = { 4: "127.0.0.6", 6: "::6" } as const;
export const LOCALHOST = { 4: "127.0.0.1", 6: "::1" } as const;

export function singleAddress(ip: string): string {
  return ip.includes(":") ? `${ip}/128` : `${ip}/32`;
}

/** The destinations that mean the Pod itself. */
export function loopbackRange(capture: Capture, family: Family): string {
  return family === 4 ? capture.loopbackRange : singleAddress(LOCALHOST[6]);
}

export function toPort(protocol: "tcp" | "udp", port: string | number): string {
  return `-p ${protocol} -m ${protocol} --dport ${port}`;
}

export function proxyOwnerMatches({ proxyUids, proxyGids }: Capture): string[] {
  return [...proxyUids.map((id) => `--uid-owner ${id}`), ...proxyGids.map((id) => `--gid-owner ${id}`)];
}
