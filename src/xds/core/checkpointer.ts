import type { Snapshot } from "../../snapshot/snapshot.ts";
import { CDS, LDS } from "../../wire/type-urls.ts";
import { Capture, type Types } from "./capture.ts";
import { sameResources } from "./messages.ts";
import type { Parts } from "./parts.ts";
import { CACHED_TYPES, CONFIG_TYPES, POLICY_TYPES } from "./resource-types.ts";
import type { Upstream } from "./upstream.ts";

/** A push has no end marker, so a pause stands in for one. */
export const QUIET_MS = 500;
/** Between checkpoints that only endpoints, secrets, workloads or names prompted. */
const CHURN_GAP_MS = 1000;
const ROUND_TRIP_RETRY_MS = 1000;
const POLICY_MS = 5000;
const CONFIRM_GAP_MS = 5000;

function sameTypes(snapshot: Snapshot | undefined, types: Types): boolean {
  return (
    snapshot?.types.size === types.size && [...types].every(([typeUrl, set]) => snapshot.types.get(typeUrl) === set)
  );
}

/** Decides when the offer is a config worth keeping ("Checkpoints" and "Prompt policy" in docs/ads-proxy.md). */
export class Checkpointer {
  /** When the last response of the config types arrived. */
  configArrivedMs = -Infinity;
  private prompted = false;
  /** `outdated`: config has arrived since it began, so its return will prove nothing. */
  private roundTrip: "needed" | "running" | "outdated" | "returned" = "needed";
  private notBeforeMs = -Infinity;
  private lastCheckpointMs = -Infinity;
  private unsavedPolicySinceMs = Infinity;
  private confirmAtMs = Infinity;
  private controlPlane = "";
  private savedVerdicts = "";
  private readonly capture: Capture;
  private readonly parts: Parts;

  constructor(parts: Parts) {
    this.parts = parts;
    this.capture = new Capture(parts);
  }

  beginStream({ address }: Upstream): void {
    this.controlPlane = address;
    this.roundTrip = "needed";
    this.confirmAtMs = Infinity;
  }

  arrived(typeUrl: string): void {
    this.prompted = true;
    if (!CONFIG_TYPES.includes(typeUrl)) return;
    const { nowMs } = this.parts.step;
    this.configArrivedMs = nowMs;
    this.lastCheckpointMs = -Infinity;
    this.roundTrip = this.roundTrip === "running" || this.roundTrip === "outdated" ? "outdated" : "needed";
    // Whatever its verdict will be: Envoy applies the good listeners of a response that it rejects.
    if (POLICY_TYPES.includes(typeUrl)) this.notePolicy();
  }

  /** The client has been sent the policy of the offer. After a hold that may be news, though the offer is as it was. */
  notePolicy(): void {
    const { step, offer, saved } = this.parts;
    const isSaved = (typeUrl: string): boolean => {
      const offered = offer.find(typeUrl)?.resources;
      return !offered || sameResources(offered, saved.latest(typeUrl)?.resources ?? new Map());
    };
    if (!POLICY_TYPES.every(isSaved)) this.unsavedPolicySinceMs = Math.min(this.unsavedPolicySinceMs, step.nowMs);
  }

  judged(): void {
    this.prompted = true;
  }

  roundTripEnded(returned: boolean): void {
    this.roundTrip = returned && this.roundTrip === "running" ? "returned" : "needed";
    if (!returned) this.notBeforeMs = this.parts.step.nowMs + ROUND_TRIP_RETRY_MS;
  }

  /** Gives what it checkpointed, if it did. */
  advance(stream: Upstream): Snapshot | undefined {
    if (this.parts.step.due(this.confirmAtMs)) this.confirm();
    if (!this.prompted || !this.isAtRest(stream)) return undefined;
    const types = this.capture.checkpoint();
    if (!types) return undefined;
    if (this.roundTrip === "needed") {
      // A link that died in the middle of a push looks just as quiet as one that finished it.
      this.roundTrip = "running";
      this.parts.step.emit({ kind: "roundTrip" });
      return undefined;
    }
    this.prompted = false;
    this.lastCheckpointMs = this.parts.step.nowMs;
    const snapshot = this.save(types, this.parts.rejections.freezeSnapshot);
    this.confirm();
    return snapshot;
  }

  /** Without a live stream no checkpoint is coming, so the policy does not wait for one. */
  savePolicy(live: boolean): void {
    if (this.unsavedPolicySinceMs === Infinity) return;
    if (live && !this.parts.step.due(this.unsavedPolicySinceMs + POLICY_MS)) return;
    const types = this.capture.policy();
    if (types) this.save(types, true);
  }

  /** The client no longer has the unsaved listeners, or never got them. */
  forgetPolicy(): void {
    this.unsavedPolicySinceMs = Infinity;
  }

  /** The stream is ending, or the client no longer follows it. */
  stopConfirming(): void {
    if (this.confirmAtMs !== Infinity) this.confirm();
    this.confirmAtMs = Infinity;
  }

  private isAtRest(stream: Upstream): boolean {
    const { step, client, saved, options } = this.parts;
    if (this.roundTrip === "running" || this.roundTrip === "outdated") return false;
    if (client.ledger.awaitsAny(CONFIG_TYPES) || stream.preparing.length > 0) return false;
    const required = options.proxyless ? [LDS] : [CDS, LDS];
    const unjudged = [...required, ...CACHED_TYPES.filter((typeUrl) => client.ledger.awaitsAny([typeUrl]))];
    if (unjudged.some((typeUrl) => !stream.judgedTypes.has(typeUrl))) return false;
    // With nothing saved, any whole config is better than none. A gRPC client asks for routes only after its verdict.
    const quietMs = saved.newest || options.proxyless ? QUIET_MS : 0;
    return step.due(Math.max(this.configArrivedMs + quietMs, this.lastCheckpointMs + CHURN_GAP_MS, this.notBeforeMs));
  }

  private save(types: Types, asOverlay: boolean): Snapshot {
    const { step, saved, rejections } = this.parts;
    const acceptedTypes = asOverlay ? this.capture.acceptedTypes(types) : undefined;
    const snapshot = { ...this.capture.toSnapshot(types, this.controlPlane, step.wallMs), acceptedTypes };
    const standing = rejections.ofLatestResponses();
    const verdicts = JSON.stringify([standing, acceptedTypes]);
    const isRepeat = asOverlay ? sameTypes(saved.overlay, types) : !saved.overlay && sameTypes(saved.snapshot, types);
    this.forgetPolicy();
    if (isRepeat && verdicts === this.savedVerdicts) return snapshot;
    this.savedVerdicts = verdicts;
    const confirmedAtMs = step.wallMs;
    saved.replace(
      asOverlay ? { snapshot: saved.snapshot, overlay: snapshot, confirmedAtMs } : { snapshot, confirmedAtMs },
    );
    step.emit(
      asOverlay ? { kind: "saveOverlay", overlay: snapshot, rejections: standing } : { kind: "saveSnapshot", snapshot },
    );
    step.count("checkpoints", asOverlay ? "overlay" : "snapshot");
    return snapshot;
  }

  private confirm(): void {
    const { step, saved } = this.parts;
    saved.confirmedAtMs = step.wallMs;
    step.emit({ kind: "confirm", atMs: step.wallMs });
    this.confirmAtMs = step.nowMs + CONFIRM_GAP_MS;
  }
}
