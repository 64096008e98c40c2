import type { ResourceSet, Snapshot } from "../../snapshot/snapshot.ts";
import type { SavedState } from "../../snapshot/store.ts";
import { SDS } from "../../wire/type-urls.ts";
import { pick } from "./messages.ts";
import type { Layer, Source } from "./sender.ts";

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
    const layers: Layer[] = [];
    for (const origin of ["snapshot", "overlay"] as const) {
      const set = this[origin]?.types.get(typeUrl);
      if (!set) continue;
      // A secret that was deleted while the snapshot was frozen must not come back.
      const isGone = (name: string): boolean => typeUrl === SDS && !this.latest(SDS)?.resources.has(name);
      const resources = names
        ? pick(names, (name) => (isGone(name) ? undefined : set.resources.get(name)))
        : set.resources;
      layers.push({ origin, version: set.version, resources });
    }
    return layers;
  }
}
