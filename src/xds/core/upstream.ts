import { HEALTH, LDS, WDS } from "../../wire/type-urls.ts";
import type { Client } from "./client.ts";
import {
  agentError,
  NO_CHANGE,
  type Change,
  type Receipt,
  type Request,
  type Response,
  type Verdict,
} from "./messages.ts";
import type { Offer } from "./offer.ts";
import { Outbox } from "./outbox.ts";
import { inPushOrder } from "./resource-types.ts";
import type { SessionOptions, Step } from "./step.ts";
import { Subscription } from "./subscription.ts";
import { createWatch, type Watch } from "./watch.ts";

export interface Health {
  readonly failure: string | undefined;
}

export interface UpstreamParts {
  readonly step: Step;
  readonly options: SessionOptions;
  readonly client: Client;
  readonly offer: Offer;
}

/** One stream to a control plane. Its requests are built from state, and never replayed from a queue. */
export class Upstream {
  readonly id: number;
  readonly address: string;
  readonly dialledAtMs: number;
  isOpen = false;
  /** When it delivered its first response. An open stream alone proves nothing. */
  liveSinceMs: number | undefined;
  /** The types that have had the client's verdict on a response of this stream. */
  readonly judgedTypes = new Set<string>();
  /** Responses that the agent is still working on, by type. */
  readonly preparing: string[] = [];
  private readonly watches = new Map<string, Watch>();
  private readonly lastVerdicts = new Map<string, number>();
  private responses = 0;
  private health: Health | undefined;
  private readonly outbox: Outbox;
  private readonly parts: UpstreamParts;

  constructor(parts: UpstreamParts, id: number, address: string, node: Uint8Array) {
    this.parts = parts;
    this.id = id;
    this.address = address;
    this.dialledAtMs = parts.step.nowMs;
    this.outbox = new Outbox(parts.step, node);
  }

  open(health: Health | undefined): void {
    const { subscriptions } = this.parts.client;
    this.isOpen = true;
    this.health = health;
    this.parts.offer.beginStream();
    for (const typeUrl of inPushOrder(subscriptions.keys())) {
      const subscription = subscriptions.get(typeUrl);
      if (subscription) this.openWatch(subscription);
    }
    if (this.watches.has(LDS)) this.openAgentTypes();
  }

  receiptFor({ nonce, version }: Response): Receipt {
    return { streamId: this.id, sequence: ++this.responses, nonce, version };
  }

  /** Passes on a request of the client's. `answersOther` if it was a verdict that is not this stream's to hear. */
  relay(subscription: Subscription, change: Change, verdict: Verdict | undefined, answersOther: boolean): void {
    if (!this.isOpen) return;
    const { typeUrl } = subscription;
    const watch = this.watches.get(typeUrl);
    if (watch?.isOpen) return this.update(typeUrl, watch, change, verdict, answersOther);
    this.openWatch(subscription);
    if (!watch && typeUrl === LDS && this.watches.has(LDS)) this.openAgentTypes();
  }

  /** A verdict of the agent's own. */
  judge(typeUrl: string, receipt: Receipt, error: string | undefined): void {
    const watch = this.watches.get(typeUrl);
    const outcome =
      error === undefined ? { kind: "ack" as const } : { kind: "nack" as const, error: agentError(error) };
    if (watch?.isOpen) this.update(typeUrl, watch, NO_CHANGE, { receipt, outcome }, false);
  }

  watchesType(typeUrl: string): boolean {
    return this.watches.has(typeUrl);
  }

  /** istiod discards a report that comes first on its stream, so it waits for LDS as in pilot-agent. */
  reportHealth(health: Health): void {
    this.health = health;
    if (!this.watches.has(LDS)) return;
    this.outbox.send({ typeUrl: HEALTH, error: health.failure === undefined ? undefined : agentError(health.failure) });
  }

  advance(): void {
    this.outbox.advance();
  }

  private update(typeUrl: string, watch: Watch, change: Change, verdict: Verdict | undefined, other: boolean): void {
    // The agent may have answered a later response while the client was still working on this one.
    const overtaken = verdict !== undefined && verdict.receipt.sequence < (this.lastVerdicts.get(typeUrl) ?? 0);
    if (verdict && !overtaken) this.lastVerdicts.set(typeUrl, verdict.receipt.sequence);
    for (const request of watch.update(change, overtaken ? undefined : verdict, other || overtaken)) {
      if (request.error) this.outbox.sendPaced(request);
      else this.outbox.send(request);
    }
  }

  private openWatch(subscription: Subscription): void {
    if (subscription.isEmpty) return;
    const { typeUrl } = subscription;
    const watch = createWatch(this.parts.client.variant, subscription);
    this.watches.set(typeUrl, watch);
    this.outbox.send(watch.open(this.parts.client.tracksHoldings(subscription) ? this.declare(typeUrl) : undefined));
  }

  private openAgentTypes(): void {
    for (const typeUrl of this.parts.options.agentTypes) {
      const subscription = new Subscription(typeUrl);
      subscription.wildcard = true;
      this.openWatch(subscription);
    }
    if (this.health) this.reportHealth(this.health);
  }

  /**
   * "Declare all": istiod removes only what is listed. An empty version has it sent again, which fills the offer, so
   * a workload gets its real one only if both the client and the offer have it.
   */
  private declare(typeUrl: string): Request["held"] {
    const offered = typeUrl === WDS ? this.parts.offer.find(WDS) : undefined;
    const declared = [...this.parts.client.holdings.of(typeUrl)].map(([name, version]): [string, string] => {
      const carriesOver = version !== "" && offered?.resources.get(name)?.version === version;
      if (carriesOver) offered.stale.delete(name);
      return [name, carriesOver ? version : ""];
    });
    return Object.fromEntries(declared);
  }
}
