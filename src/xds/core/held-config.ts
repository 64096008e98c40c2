import { countHosts } from "../../snapshot/endpoints.ts";
import type { ResourceSet, Snapshot, StoredResource } from "../../snapshot/snapshot.ts";
import { CDS, EDS } from "../../wire/type-urls.ts";
import { endpointsNameOf } from "../codec/resource-fields.ts";
import { pick, type Resources } from "./messages.ts";
import type { Parts } from "./parts.ts";
import { CONFIG_TYPES } from "./resource-types.ts";
import type { Layer, Source } from "./sender.ts";

const NONE: Resources = new Map();

/** What the client is given under a hold: the config of one snapshot, with the newest endpoints and secrets. */
export class HeldConfig implements Source {
  /** While the hold ends, the config is the control plane's offer instead. */
  followsOffer = false;
  /** Clusters that the client keeps for now, beside those of the config. */
  keptClusters: Resources | undefined;
  /**
   * The endpoint names of held clusters that the control plane no longer offers. It answers for those with no
   * hosts, which would drain the very clusters being protected.
   */
  orphans: ReadonlySet<string> = new Set();
  readonly snapshot: Snapshot;
  private readonly parts: Parts;

  constructor(parts: Parts, snapshot: Snapshot) {
    this.parts = parts;
    this.snapshot = snapshot;
    this.findOrphans();
  }

  /** Every cluster that the client may have been given. */
  get clusters(): Resources {
    const own = this.config(CDS)?.resources ?? NONE;
    return this.keptClusters ? new Map([...this.keptClusters, ...own]) : own;
  }

  /** Call when the offer's clusters have changed. Gives the new orphans whose hosts the client has already lost. */
  findOrphans(): Set<string> {
    const offered = this.latest(CDS)?.resources;
    const missing = [...(this.snapshot.types.get(CDS)?.resources ?? [])].filter(
      ([name]) => offered && !offered.has(name),
    );
    const before = this.orphans;
    this.orphans = new Set(missing.map(([name, { body }]) => endpointsNameOf(body) || name));
    return new Set([...this.orphans].filter((name) => !before.has(name) && !this.liveHosts(name)));
  }

  layers(typeUrl: string, names: ReadonlySet<string> | undefined): Layer[] {
    const isConfig = CONFIG_TYPES.includes(typeUrl);
    const set = isConfig ? this.config(typeUrl) : (this.latest(typeUrl) ?? this.snapshot.types.get(typeUrl));
    if (!set) return [];
    const additive = typeUrl === CDS && this.keptClusters !== undefined;
    const all = additive && this.parts.client.variant === "sotw" ? this.clusters : set.resources;
    const resources = names ? pick(names, (name) => (isConfig ? all.get(name) : this.newest(typeUrl, name))) : all;
    return [{ origin: "hold", version: set.version, resources, additive }];
  }

  private config(typeUrl: string): ResourceSet | undefined {
    return this.followsOffer ? this.parts.offer.find(typeUrl)?.view() : this.snapshot.types.get(typeUrl);
  }

  private latest(typeUrl: string): ResourceSet | undefined {
    return this.parts.offer.find(typeUrl)?.view() ?? this.parts.saved.latest(typeUrl);
  }

  private liveHosts(name: string): StoredResource | undefined {
    const resource = this.parts.offer.find(EDS)?.resources.get(name);
    return resource && countHosts(resource.body) > 0 ? resource : undefined;
  }

  private newest(typeUrl: string, name: string): StoredResource | undefined {
    const { offer, saved } = this.parts;
    const held = this.snapshot.types.get(typeUrl)?.resources.get(name);
    if (typeUrl === EDS && this.orphans.has(name)) return this.liveHosts(name) ?? held;
    const offered = offer.find(typeUrl)?.resources.get(name);
    return this.followsOffer ? offered : (offered ?? saved.latest(typeUrl)?.resources.get(name) ?? held);
  }
}
