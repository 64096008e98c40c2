import { afterNextPoll } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { Variant } from "../wire/discovery.ts";
import type { ExtensionRewriter } from "../wire/extension-rewriter.ts";
import { ECDS } from "../wire/type-urls.ts";
import type { AgentResources } from "./agent-resources.ts";
import type { Response } from "./core/messages.ts";
import { rewriteExtensions } from "./extensions.ts";

/** Receiving this much has held up DNS for a while already, and checking it would do so again. */
const SLOW_TO_CHECK_BYTES = 1024 * 1024;

/** With `error`, the agent could not use the response. */
export interface Prepared {
  readonly response: Response;
  readonly error?: string;
}

/** Does the agent's own work on a response: rewrites extension configs, and delivers name tables and trust bundles. */
export class Preparer {
  private rewrites = Promise.resolve();
  private readonly deliveries: (() => void)[] = [];
  private readonly variant: Variant;
  private readonly rewriter: ExtensionRewriter | undefined;
  private readonly agentResources: AgentResources;

  constructor(variant: Variant, rewriter: ExtensionRewriter | undefined, agentResources: AgentResources) {
    this.variant = variant;
    this.rewriter = rewriter;
    this.agentResources = agentResources;
  }

  prepare(response: Response, done: (outcome: Prepared) => void): void {
    const { rewriter, variant } = this;
    if (response.typeUrl !== ECDS || !rewriter) return this.deliverInTurn(response, done);
    // A fetch delays only ECDS, and keeps it in order.
    this.rewrites = this.rewrites
      .then(() => rewriteExtensions(rewriter, variant, response))
      .then(
        (rewritten) => done({ response: rewritten }),
        (error: unknown) => done({ response, error: describeError(error) }),
      );
  }

  /** The next stream does not wait for the fetches of the last. */
  reset(): void {
    this.rewrites = Promise.resolve();
    this.deliveries.length = 0;
  }

  /** Delivers what is waiting for its turn, so that it cannot land on top of something later. */
  flush(): void {
    for (const deliver of this.deliveries.splice(0)) deliver();
  }

  private deliverInTurn(response: Response, done: (outcome: Prepared) => void): void {
    const deliver = (): void => done(this.deliver(response));
    if (this.deliveries.length === 0 && (response.bytes?.length ?? 0) < SLOW_TO_CHECK_BYTES) return deliver();
    if (this.deliveries.push(deliver) === 1) afterNextPoll(() => this.flush());
  }

  private deliver(response: Response): Prepared {
    try {
      for (const { body } of response.resources.values()) this.agentResources.deliver(response.typeUrl, body, "live");
      return { response };
    } catch (error) {
      return { response, error: describeError(error) };
    }
  }
}
