import { formatHostPort } from "../../base/address.ts";
import { describeError, errorCode } from "../../base/errors.ts";
import type { NetworkProbe } from "../../config/areas/probe.ts";

const PLAIN_WORDS: Readonly<Record<string, string>> = {
  ECONNREFUSED: "connection refused",
  ECONNRESET: "the connection was closed before an answer",
};

/** The query is left out: it may hold a credential, and anyone who can reach the status port can read this. */
function describeProbe(probe: NetworkProbe): string {
  const address = formatHostPort(probe);
  if (probe.kind === "tcp") return `TCP probe of ${address}`;
  if (probe.kind === "grpc") return `gRPC probe of ${address}${probe.service && `, service ${probe.service},`}`;
  return `GET ${probe.secure ? "https" : "http"}://${address}${probe.path.replace(/\?.*/, "")}`;
}

export function describeFailure(probe: NetworkProbe, error: unknown): string {
  return `${describeProbe(probe)} failed: ${PLAIN_WORDS[errorCode(error) ?? ""] ?? describeError(error)}`;
}
