import type { Variant } from "../../wire/discovery.ts";
import { WDS } from "../../wire/type-urls.ts";
import { Boot } from "./boot.ts";
import { Holdings } from "./holdings.ts";
import { Ledger, type Entry } from "./ledger.ts";
import type { Change, Outcome, Request, Response } from "./messages.ts";
import { isComplete } from "./resource-types.ts";
import type { SessionOptions, Step } from "./step.ts";
import { Subscription } from "./subscription.ts";

/** A request, understood. */
export interface Received {
  readonly subscription: Subscription;
  readonly change: Change;
  /** The responses that it is the verdict on. */
  readonly settled: readonly Entry[];
  readonly outcome: Outcome | undefined;
}

function showsHeldState(request: Request): boolean {
  return Boolean(request.version) || Object.keys(request.held ?? {}).length > 0;
}

/** What we know of the client: of its process, and of its current stream. */
export class Client {
  boot = new Boot();
  holdings = new Holdings();
  subscriptions = new Map<string, Subscription>();
  ledger = new Ledger();
  /** The types that have had a verdict on this stream. */
  readonly judgedTypes = new Set<string>();
  readonly variant: Variant;
  private earlierSubscriptions = new Map<string, Subscription>();
  private startedByAgent = false;
  private noncePrefix = "";
  private responses = 0;
  private readonly step: Step;
  private readonly options: SessionOptions;

  constructor(step: Step, options: SessionOptions) {
    this.step = step;
    this.options = options;
    this.variant = options.key.variant;
  }

  /** A new process of ours holds nothing. */
  restart(): void {
    this.startedByAgent = true;
    this.boot = new Boot();
    this.holdings = new Holdings();
    this.earlierSubscriptions.clear();
  }

  connect(firstRequest: Request): void {
    // A client may quote the nonce of an earlier stream, even that of an earlier agent.
    this.noncePrefix = Math.floor(this.options.random() * 2 ** 32).toString(36);
    if (this.startedByAgent) return;
    this.boot = new Boot();
    if (showsHeldState(firstRequest)) this.boot.finish();
  }

  disconnect(): void {
    for (const [typeUrl, subscription] of this.subscriptions) this.earlierSubscriptions.set(typeUrl, subscription);
    this.subscriptions = new Map();
    this.ledger = new Ledger();
    this.judgedTypes.clear();
  }

  receive(request: Request): Received {
    const { typeUrl } = request;
    const subscription = this.subscriptions.get(typeUrl) ?? new Subscription(typeUrl);
    this.subscriptions.set(typeUrl, subscription);
    const change = subscription.apply(this.variant, request, this.step.nowMs);
    if (change.opening) this.noteHeld(subscription, request);

    const settled = request.nonce ? this.ledger.settle(typeUrl, request.nonce) : [];
    const outcome = this.outcomeOf(request, settled);
    if (outcome && outcome.kind !== "ignored") this.noteVerdict(subscription, settled, outcome.kind === "ack");
    if (!this.givesVerdicts(subscription)) this.ledger.discard(typeUrl);
    return { subscription, change, settled, outcome };
  }

  send(response: Response, about: Pick<Entry, "origin" | "receipt" | "undo">): void {
    const { typeUrl, version, resources, removed } = response;
    const subscription = this.subscriptions.get(typeUrl);
    if (!subscription) return;
    // As long as the control plane's, so that it can take that one's place without a copy of the whole response.
    const nonce = `${this.noncePrefix}-${++this.responses}`.padEnd(response.nonce.length, "-");
    this.step.emit({ kind: "respond", response, nonce });

    const names = [...resources.keys()];
    subscription.awaitsWildcard = false;
    subscription.answered(names);
    subscription.answered(removed);
    if (this.tracksHoldings(subscription)) {
      this.holdings.sent(typeUrl, names);
      this.holdings.removing(typeUrl, removed);
    }
    if (!this.givesVerdicts(subscription)) return;
    const versions = typeUrl === WDS ? [...resources.values()].map((resource) => resource.version) : undefined;
    this.ledger.add(typeUrl, { ...about, sentAtMs: this.step.nowMs, nonce, version, names, removed, versions });
  }

  /** Whether an accepted response listed everything of its type that the client may hold, as istiod's LDS does. */
  wasWholeSet(subscription: Subscription, { names }: Entry): boolean {
    if (!this.tracksHoldings(subscription)) return isComplete(this.variant, subscription.typeUrl);
    return names.length === this.holdings.of(subscription.typeUrl).size;
  }

  tracksHoldings(subscription: Subscription): boolean {
    return this.variant === "delta" && subscription.wildcard;
  }

  /** A state-of-the-world client that watches nothing of a type may not reply at all. */
  private givesVerdicts(subscription: Subscription): boolean {
    return this.variant === "delta" || !subscription.isEmpty;
  }

  private outcomeOf(request: Request, settled: readonly Entry[]): Outcome | undefined {
    const newest = settled.at(-1);
    if (!newest) return undefined;
    if (request.error) return { kind: "nack", error: request.error };
    return this.variant === "delta" || (request.version ?? "") === newest.version
      ? { kind: "ack" }
      : { kind: "ignored" };
  }

  private noteVerdict(subscription: Subscription, settled: readonly Entry[], acked: boolean): void {
    const { typeUrl } = subscription;
    const newest = settled.at(-1);
    this.judgedTypes.add(typeUrl);
    this.boot.noteVerdict(typeUrl, settled, acked);
    if (acked && this.options.proxyless) this.boot.finish();
    if (acked && newest && this.tracksHoldings(subscription)) {
      this.holdings.accepted(typeUrl, newest, this.ledger.pending(typeUrl));
    }
  }

  /** A booted client that reconnects waits only for what it lacks, so that the snapshot never rolls it back. */
  private noteHeld(subscription: Subscription, request: Request): void {
    const earlier = this.earlierSubscriptions.get(subscription.typeUrl);
    this.earlierSubscriptions.delete(subscription.typeUrl);
    if (this.tracksHoldings(subscription)) this.holdings.declared(subscription.typeUrl, request.held ?? {});
    if (!this.boot.booted) return;
    subscription.awaitsWildcard = false;
    subscription.answered(Object.keys(request.held ?? {}));
    // State of the world does not say which names the client has, so the stream before is the best witness.
    const hadEarlier = (name: string): boolean =>
      !earlier || (earlier.names.has(name) && !earlier.awaitedNames.has(name));
    if (request.version) subscription.answered([...subscription.names].filter(hadEarlier));
  }
}
