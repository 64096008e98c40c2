import type { Rejection } from "../../snapshot/snapshot.ts";
import { LDS, shortTypeName } from "../../wire/type-urls.ts";
import { type Dump, inState } from "../dump/dump.ts";
import { textAt } from "../dump/message.ts";
import type { Finding } from "./finding.ts";

/** What each type is called, and the objects that most often break it. */
const TYPES: Readonly<Record<string, readonly [noun: string, suspects: string]>> = {
  CDS: ["clusters", "DestinationRule, ServiceEntry or EnvoyFilter"],
  EDS: ["endpoints", "ServiceEntry, WorkloadEntry or DestinationRule"],
  LDS: ["listeners", "EnvoyFilter, Gateway, Sidecar or security policy"],
  RDS: ["routes", "VirtualService, ServiceEntry or EnvoyFilter"],
  SDS: ["secrets", "Secret"],
  ECDS: ["extension configs", "WasmPlugin or EnvoyFilter"],
};

/** Envoy quotes messages over several lines, after a marker that protobuf adds to keep them from being parsed. */
function asOneLine(message: string): string {
  return message
    .replace(/goo\.gle\/debug\w+/g, "")
    .replace(/\s+/g, " ")
    .trim();
}

export function checkRejection({ type, message }: Rejection): Finding {
  const resource = shortTypeName(type);
  const [noun, suspects] = TYPES[resource] ?? ["config", "object"];
  return {
    severity: "error",
    code: "config-rejected",
    resource,
    summary: `Envoy rejected the ${noun} that it was last sent.`,
    detail: `Envoy says: ${asOneLine(message)}`,
    effect:
      "What was rejected keeps its previous version, or is missing if it is new, so the change has not taken effect.",
    fix: `Correct or undo the ${suspects} behind it. holdfast diff shows what the rejected push changed.`,
  };
}

/** A dump records the rejection of a listener, and of nothing else. */
export function checkRejectedListeners(dump: Dump): Finding[] {
  return inState(dump.listeners, "rejected").map(({ name, entry }) => ({
    ...checkRejection({ type: LDS, message: textAt(entry, "details") }),
    resource: name,
  }));
}
