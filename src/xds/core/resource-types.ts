import type { Variant } from "../../wire/discovery.ts";
import { CDS, ECDS, EDS, LDS, NDS, PCDS, RDS, SDS, WDS } from "../../wire/type-urls.ts";

/** The client's types that are saved, in the order in which a control plane pushes them. */
export const CACHED_TYPES: readonly string[] = [CDS, EDS, LDS, RDS, SDS, WDS, ECDS];

/** The agent asks for these itself, and the client never sees them. */
export const AGENT_TYPES: readonly string[] = [NDS, PCDS];

/** An empty list of names means nothing for these, and everything for the others. */
export const NAMED_TYPES: readonly string[] = [EDS, RDS, SDS, ECDS];

/** What an operator would call the config. These delay a checkpoint, and a hold withholds them. */
export const CONFIG_TYPES: readonly string[] = [CDS, LDS, RDS, ECDS];

/** These carry authorization policy. */
export const POLICY_TYPES: readonly string[] = [LDS, ECDS];

/** The last that Envoy waits for before it takes traffic, which may then meet the first response of one of these. */
export const SERVING_TYPES: readonly string[] = [LDS, RDS, ECDS];

/** Envoy waits for ever for each name of these that it asks for. */
export const AWAITED_NAMED_TYPES: readonly string[] = [EDS, RDS, ECDS];

/** A cold Envoy that rejects one of these, or is not sent it, is better off with the snapshot. */
export const BOOT_TYPES: readonly string[] = [CDS, EDS, LDS, RDS];

export function isSaved(typeUrl: string): boolean {
  return CACHED_TYPES.includes(typeUrl) || AGENT_TYPES.includes(typeUrl);
}

/** Whether each response lists every resource, so that leaving one out deletes it. */
export function isComplete(variant: Variant, typeUrl: string): boolean {
  return AGENT_TYPES.includes(typeUrl) || (variant === "sotw" && (typeUrl === CDS || typeUrl === LDS));
}

export function inPushOrder(typeUrls: Iterable<string>): string[] {
  const rank = (typeUrl: string): number => {
    return CACHED_TYPES.includes(typeUrl) ? CACHED_TYPES.indexOf(typeUrl) : CACHED_TYPES.length;
  };
  return [...typeUrls].sort((one, other) => rank(one) - rank(other));
}
