// Copies what the client has into the two forms that are saved. docs/ads-proxy.md has the rules.
import { type ResourceSet, sameEntries, type Snapshot, type Unconfirmed } from "../../../snapshot/snapshot.ts";
import { CDS, ECDS, LDS, SDS } from "../../../wire/type-urls.ts";
import type { ClientView } from "../downstream/client.ts";
import { AWAITED_TYPES, CLIENT_TYPES, typeOf, typesWith } from "../resource-types.ts";
import type { Applied, AppliedType } from "./applied.ts";
import type { LiveCache } from "./live-cache.ts";

export type Content = Omit<Snapshot, "key" | "takenAtMs" | "controlPlane">;

const ALL_TYPES = [...CLIENT_TYPES, ...typesWith("forAgent")];

function contentOf(applied: Applied, choose: (type: AppliedType, typeUrl: string) => ResourceSet): Content {
  const types = new Map<string, ResourceSet>();
  for (const typeUrl of ALL_TYPES) {
    const type = applied.find(typeUrl);
    if (type) types.set(typeUrl, choose(type, typeUrl));
  }
  const extensions = [...(types.get(ECDS)?.resources.keys() ?? [])];
  // An extension config that has not been sent since the start has its module in the saved state alone.
  const files = extensions.flatMap((name) => applied.files.get(name) ?? applied.from?.files ?? []);
  return { types, secretNames: [...(types.get(SDS)?.resources.keys() ?? [])], files: [...new Set(files)] };
}

/** For config that is all accepted. Endpoints change without pause, so those that await an ACK are left out. */
export function buildSnapshot(applied: Applied): Content {
  return contentOf(applied, (type, typeUrl) => type.resolved(typeOf(typeUrl).security ? "newest" : "accepted"));
}

/** For any moment: all that the client may have. */
export function buildOverlay(applied: Applied): Content {
  const unconfirmed = new Map<string, Unconfirmed>();
  for (const typeUrl of CLIENT_TYPES) {
    const doubts = applied.find(typeUrl)?.unconfirmed();
    if (doubts && typeUrl !== SDS) unconfirmed.set(typeUrl, doubts);
  }
  // Secrets are saved apart, one version of each.
  const content = contentOf(applied, (type, typeUrl) => (typeUrl === SDS ? type.resolved("newest") : type.view()));
  return { ...content, unconfirmed, neverAcked: neverAcked(applied) };
}

function neverAcked(applied: Applied): string[] {
  return [CDS, LDS].filter((typeUrl) => applied.find(typeUrl)?.wasAcked === false);
}

function sameDoubts(one: Unconfirmed, other: Unconfirmed): boolean {
  const [ours, theirs] = [one, other].map(({ accepted, later }) => [accepted, ...later]);
  if (String(one.names) !== String(other.names) || ours?.length !== theirs?.length) return false;
  return Boolean(ours?.every((layer, index) => sameEntries(layer, theirs?.[index])));
}

/** By identity, which is cheap, and right for whatever did not change. */
export function sameContent(one: Content, other: Content): boolean {
  return (
    sameEntries(one.types, other.types, (ours, theirs) => ours.resources === theirs.resources) &&
    sameEntries(one.unconfirmed, other.unconfirmed, sameDoubts) &&
    JSON.stringify([one.neverAcked, one.rejections]) === JSON.stringify([other.neverAcked, other.rejections])
  );
}

/** Whether the current stream has sent every endpoint set, route and extension config that the client asks for. */
export function hasAllNames(client: ClientView, cache: LiveCache, applied: Applied): boolean {
  return AWAITED_TYPES.every((typeUrl) => {
    const names = client.subscriptions.get(typeUrl)?.names;
    if (!names?.size) return true;
    const [offered, type] = [cache.offered(typeUrl), applied.find(typeUrl)];
    if (!offered || offered.stale.size > 0) return false;
    const isAnswered = client.unacked.of(typeUrl).length === 0;
    const accepted = isAnswered ? type?.latest : type?.resolved("accepted").resources;
    return [...names].every(
      (name) => (offered.resources.has(name) && accepted?.has(name)) || offered.uncacheable.has(name),
    );
  });
}

/** Whether the agent has seen all that the client serves with. One that outlived the last agent may have more. */
export function knowsAllOf(client: ClientView, applied: Applied): boolean {
  const hasNames = (typeUrl: string): boolean => {
    const { names = [], awaitedNames } = client.subscriptions.get(typeUrl) ?? {};
    return [...names].every((name) => awaitedNames?.has(name) || applied.find(typeUrl)?.latest.has(name));
  };
  const hasType = (typeUrl: string): boolean =>
    client.subscriptions.has(typeUrl) && applied.find(typeUrl) !== undefined;
  return [CDS, LDS].every(hasType) && AWAITED_TYPES.every(hasNames);
}
