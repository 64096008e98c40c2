import { CDS, ECDS, EDS, LDS, RDS } from "../../wire/type-urls.ts";
import type { HeldConfig } from "./held-config.ts";
import type { Resources } from "./messages.ts";
import type { Parts } from "./parts.ts";
import { CACHED_TYPES } from "./resource-types.ts";

/** A cluster that never warms must not stop the switch for good. */
const STAGE_MS = 10_000;

/** What each stage sends and waits for. In one burst, routes would lead to clusters that still warm. */
const STAGES: readonly { readonly typeUrls: readonly string[]; readonly removesClusters?: boolean }[] = [
  { typeUrls: [CDS, EDS] },
  { typeUrls: [LDS, RDS, ECDS] },
  { typeUrls: [CDS, EDS], removesClusters: true },
];

/** Moves a client that is serving to another config, making before it breaks. */
export class Switchover {
  private stage = -1;
  private stageStartedMs = 0;
  private readonly parts: Parts;
  private readonly config: HeldConfig;

  /** `clusters` are those that the client has now. */
  constructor(parts: Parts, config: HeldConfig, clusters: Resources) {
    this.parts = parts;
    this.config = config;
    config.keptClusters = clusters;
  }

  get isDone(): boolean {
    return this.stage >= STAGES.length;
  }

  /** Whether the stage that sends this type has begun. */
  hasSent(typeUrl: string): boolean {
    return STAGES.slice(0, this.stage + 1).some(({ typeUrls }) => typeUrls.includes(typeUrl));
  }

  advance(): void {
    const { client, sender, step } = this.parts;
    if (this.stage < 0 && !client.boot.booted) {
      // A cold client has no traffic to spare.
      this.config.keptClusters = undefined;
      this.stage = STAGES.length;
      sender.sendAll(this.config, CACHED_TYPES);
    }
    while (!this.isDone && this.isStageOver()) {
      const stage = STAGES[++this.stage];
      this.stageStartedMs = step.nowMs;
      if (stage?.removesClusters) this.config.keptClusters = undefined;
      if (stage) sender.sendAll(this.config, stage.typeUrls);
    }
  }

  /** Call when the client opens a type. One that reconnects while it warms opens CDS last. */
  opened(typeUrl: string): void {
    if (this.hasSent(typeUrl)) this.parts.sender.sendAll(this.config, [typeUrl]);
  }

  private isStageOver(): boolean {
    const { client, step, options } = this.parts;
    const typeUrls = STAGES[this.stage]?.typeUrls;
    if (!typeUrls) return true;
    const isWaiting = (typeUrl: string): boolean => Boolean(client.subscriptions.get(typeUrl)?.isWaiting);
    const hasClusters = options.proxyless || client.subscriptions.has(CDS);
    const isSettled = hasClusters && !client.ledger.awaitsLocal(typeUrls) && !typeUrls.some(isWaiting);
    return isSettled || step.due(this.stageStartedMs + STAGE_MS);
  }
}
