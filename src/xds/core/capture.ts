import type { ResourceSet, Snapshot } from "../../snapshot/snapshot.ts";
import { CDS, ECDS, EDS, LDS, RDS, SDS, WDS } from "../../wire/type-urls.ts";
import type { Client } from "./client.ts";
import { pick } from "./messages.ts";
import type { Offer } from "./offer.ts";
import type { Parts } from "./parts.ts";
import type { Rejections } from "./rejections.ts";
import { AWAITED_NAMED_TYPES, CACHED_TYPES, SERVING_TYPES } from "./resource-types.ts";
import type { Saved } from "./saved.ts";
import type { SessionOptions } from "./step.ts";
import { clustersThatCanWarm } from "./warming.ts";

export type Types = Map<string, ResourceSet>;

/** Copies the offer into sets that are whole across types. The client's subscriptions say what that takes. */
export class Capture {
  private readonly client: Client;
  private readonly offer: Offer;
  private readonly saved: Saved;
  private readonly rejections: Rejections;
  private readonly options: SessionOptions;

  constructor(parts: Parts) {
    this.client = parts.client;
    this.offer = parts.offer;
    this.saved = parts.saved;
    this.rejections = parts.rejections;
    this.options = parts.options;
  }

  /** What the current upstream stream has sent and the client has judged, if no subscribed name is missing. */
  checkpoint(): Types | undefined {
    const types = this.judgedSets([...CACHED_TYPES, ...this.options.agentTypes]);
    // The offer may still hold what an earlier Envoy asked for, of a type that this one has no use for.
    const isStale = (typeUrl: string): boolean => types.has(typeUrl) && Boolean(this.offer.find(typeUrl)?.stale.size);
    const isWhole = (typeUrl: string): boolean => !isStale(typeUrl) && this.hasAllNames(types, typeUrl);
    // A gRPC client may well ask for a name that does not exist, and its other names are of use without it.
    if (!this.options.proxyless && !AWAITED_NAMED_TYPES.every(isWhole)) return undefined;
    const secrets = types.get(SDS);
    const deleted = this.offer.find(SDS)?.stale;
    if (secrets && deleted?.size) {
      // istiod reports a deleted secret only by leaving it out of the next stream.
      const resources = pick(secrets.resources.keys(), (name) =>
        deleted.has(name) ? undefined : secrets.resources.get(name),
      );
      types.set(SDS, { ...secrets, resources });
    }
    return types;
  }

  /** The listeners that the client has now, from any stream, with the newest clusters that are whole. */
  policy(): Types | undefined {
    const types = this.judgedSets([...CACHED_TYPES, ...this.options.agentTypes]);
    if (this.options.proxyless) return this.client.judgedTypes.has(LDS) ? types : undefined;
    for (const typeUrl of [RDS, ECDS]) this.addSaved(types, typeUrl);
    if (!this.isSettled(types, LDS, [RDS, ECDS])) return undefined;
    if (this.isSettled(types, CDS, [EDS])) return types;
    if (!this.saved.latest(CDS)) return undefined;
    for (const typeUrl of [CDS, EDS, WDS]) {
      const set = this.saved.latest(typeUrl);
      if (set) types.set(typeUrl, set);
      else types.delete(typeUrl);
    }
    return types;
  }

  toSnapshot(types: Types, controlPlane: string, takenAtMs: number): Snapshot {
    const extensions = [...(types.get(ECDS)?.resources.keys() ?? [])];
    // An extension that was replayed and not sent since has its module in the saved state alone.
    const mayBeReplayed = extensions.length > 0 && !this.offer.find(ECDS)?.answered;
    const files = [
      ...extensions.flatMap((name) => this.offer.files.get(name) ?? []),
      ...(mayBeReplayed ? (this.saved.newest?.files ?? []) : []),
    ];
    const secretNames = [...(types.get(SDS)?.resources.keys() ?? [])];
    return { key: this.options.key, takenAtMs, controlPlane, types, secretNames, files: [...new Set(files)] };
  }

  /** The types of an overlay that are known to hold nothing that Envoy rejects. */
  acceptedTypes(types: Types): string[] {
    const { judgedTypes, ledger } = this.client;
    if (this.options.proxyless) return [];
    return SERVING_TYPES.filter((typeUrl) => {
      const isJudged = judgedTypes.has(typeUrl) && !ledger.awaitsAny([typeUrl]);
      const offered = this.offer.find(typeUrl);
      const wasSent = types.has(typeUrl) && offered?.stale.size === 0 && !offered.withheld;
      return isJudged && wasSent && !this.rejections.stands(typeUrl);
    });
  }

  /** An Envoy that outlived the last agent has names that this one has yet to be sent. */
  private addSaved(types: Types, typeUrl: string): void {
    const [subscription, saved] = [this.client.subscriptions.get(typeUrl), this.saved.latest(typeUrl)];
    if (!subscription || !saved || this.offer.find(typeUrl)) return;
    const held = [...subscription.names].filter((name) => !subscription.awaitedNames.has(name));
    types.set(typeUrl, { ...saved, resources: pick(held, (name) => saved.resources.get(name)) });
  }

  /** Until the client has judged the parent type, its subscriptions may not yet be those that the parent needs. */
  private isSettled(types: Types, parent: string, children: readonly string[]): boolean {
    const { judgedTypes, ledger } = this.client;
    if (!judgedTypes.has(parent) || ledger.awaitsAny([parent]) || !types.has(parent)) return false;
    return children.every((typeUrl) => this.hasAllNames(types, typeUrl));
  }

  private hasAllNames(types: Types, typeUrl: string): boolean {
    const resources = types.get(typeUrl)?.resources;
    const uncacheable = this.offer.find(typeUrl)?.uncacheable;
    for (const name of this.client.subscriptions.get(typeUrl)?.names ?? []) {
      if (!resources?.has(name) && !uncacheable?.has(name)) return false;
    }
    return true;
  }

  private judgedSets(typeUrls: readonly string[]): Types {
    const types: Types = new Map();
    for (const typeUrl of typeUrls) {
      const set = this.options.agentTypes.includes(typeUrl)
        ? (this.offer.find(typeUrl)?.view() ?? this.saved.latest(typeUrl))
        : this.judged(typeUrl);
      if (set) types.set(typeUrl, typeUrl === CDS ? this.withoutUnapplied(set) : set);
    }
    return types;
  }

  /**
   * Envoy asks for no endpoints for the clusters of a response that it rejects whole. Once the bad one is gone, a
   * new Envoy would accept the others and wait for ever for endpoints that were never saved.
   */
  private withoutUnapplied(clusters: ResourceSet): ResourceSet {
    if (this.options.proxyless || !this.rejections.isInDoubt(CDS)) return clusters;
    const subscribed = this.client.subscriptions.get(EDS)?.names;
    const resources = clustersThatCanWarm(clusters.resources, (name) => subscribed?.has(name) ?? false);
    return resources === clusters.resources ? clusters : { ...clusters, resources };
  }

  /** Endpoints may change without pause, so those that await a verdict are left out rather than waited for. */
  private judged(typeUrl: string): ResourceSet | undefined {
    const set = this.client.subscriptions.has(typeUrl) ? this.offer.find(typeUrl)?.view() : undefined;
    const undos = this.client.ledger.pending(typeUrl).flatMap(({ undo }) => (undo?.size ? [undo] : []));
    if (!set || undos.length === 0) return set;
    const resources = new Map(set.resources);
    for (const [name, before] of undos.reverse().flatMap((undo) => [...undo])) {
      if (before) resources.set(name, before);
      else resources.delete(name);
    }
    return { version: set.version, resources };
  }
}
