import type { ResourceSet, Snapshot } from "../../snapshot/snapshot.ts";
import type { SavedState } from "../../snapshot/store.ts";
import { CDS, EDS, SDS } from "../../wire/type-urls.ts";
import { pick } from "./messages.ts";
import type { Layer, Source } from "./sender.ts";
import { clustersThatCanWarm } from "./warming.ts";

/** The snapshot and its overlay, as a source of responses. */
export class Saved implements Source {
  snapshot: Snapshot | undefined;
  overlay: Snapshot | undefined;
  confirmedAtMs = 0;
  refusal: string | undefined;

  get newest(): Snapshot | undefined {
    return this.overlay ?? this.snapshot;
  }

  replace({ snapshot, overlay, confirmedAtMs, refusal }: SavedState): void {
    this.snapshot = snapshot;
    this.overlay = overlay;
    this.confirmedAtMs = confirmedAtMs;
    this.refusal = refusal;
  }

  latest(typeUrl: string): ResourceSet | undefined {
    return this.newest?.types.get(typeUrl);
  }

  layers(typeUrl: string, names: ReadonlySet<string> | undefined): Layer[] {
    const accepted = this.overlay?.acceptedTypes?.includes(typeUrl) ? this.latest(typeUrl) : undefined;
    if (accepted) return [this.alone(accepted, typeUrl, names)];
    const layers: Layer[] = [];
    for (const origin of ["snapshot", "overlay"] as const) {
      const set = this[origin]?.types.get(typeUrl);
      if (!set) continue;
      // A secret that was deleted while the snapshot was frozen must not come back.
      const isGone = (name: string): boolean => typeUrl === SDS && !this.latest(SDS)?.resources.has(name);
      const resources = names
        ? pick(names, (name) => (isGone(name) ? undefined : set.resources.get(name)))
        : set.resources;
      layers.push({ origin, version: set.version, resources, mayBeRejected: origin === "overlay" });
    }
    return layers;
  }

  /**
   * For a cold client that has had live clusters. One that Envoy rejected has no saved endpoints, so if the client has
   * been sent a mended one, only its removal lets that client boot.
   */
  withoutClustersThatCannotWarm(): Source {
    const isSaved = (name: string): boolean =>
      [this.snapshot, this.overlay].some((each) => each?.types.get(EDS)?.resources.has(name));
    const reduce = (layer: Layer): Layer => ({ ...layer, resources: clustersThatCanWarm(layer.resources, isSaved) });
    return {
      layers: (typeUrl, names) => this.layers(typeUrl, names).map((layer) => (typeUrl === CDS ? reduce(layer) : layer)),
    };
  }

  /**
   * Envoy could start serving on the snapshot's looser policy before it read the overlay's, so a type that needs no
   * fallback is sent once. A listener that does fall back may still name a route that only the snapshot has.
   */
  private alone({ version, resources }: ResourceSet, typeUrl: string, names: ReadonlySet<string> | undefined): Layer {
    if (!names) return { origin: "overlay", version, resources };
    const earlier = this.snapshot?.types.get(typeUrl)?.resources;
    return { origin: "overlay", version, resources: pick(names, (name) => resources.get(name) ?? earlier?.get(name)) };
  }
}
