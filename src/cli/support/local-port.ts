import type { HostPort } from "../../base/address.ts";

/** A port that the sidecar opens to the network, as a command inside its container reaches it. */
export function sidecarPort(port: number): HostPort {
  const bindAddress = process.env.HOLDFAST_BIND_ADDRESS;
  const isWildcard = !bindAddress || bindAddress === "0.0.0.0" || bindAddress === "::";
  return { host: isWildcard ? "localhost" : bindAddress, port };
}
